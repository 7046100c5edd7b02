/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Walks the calling thread's Python frames, which cannot change while it is in a call. */
#pragma once

#include "python_code.h"
#include "spaces.h"

#define MAX_THREAD_SEARCH 8192
#define OWNED_BY_GENERATOR 1
#define FIRST_SHIM_OWNER 3
#define CODE_POINTER_TAGS 3ULL

/* Starts a walk at `thread`, if that is a state of the calling thread and is running code. */
static __always_inline bool start_walk(struct scratch *scratch)
{
	const struct python_layout *layout = &scratch->python.layout;
	__u64 thread = scratch->thread;
	__u32 minor = scratch->python.minor;

	scratch->frame = 0;
	if (!thread || user_word(thread + layout->thread_id) != thread_pointer(bpf_get_current_task()))
		return false;
	if (minor >= 10 && minor <= 12)
		scratch->cframe = user_word(thread + layout->thread_cframe);
	if (minor == 11 || minor == 12)
		scratch->frame = user_word(scratch->cframe + layout->cframe_frame);
	else
		scratch->frame = user_word(thread + layout->thread_frame);
	return scratch->frame;
}

/* The "current" state is no help: it is cleared whenever the GIL is let go, as around most calls. */
LOOP_BODY(search_threads)
{
	const struct python_layout *layout = &scratch->python.layout;

	if (scratch->thread) {
		scratch->thread = user_word(scratch->thread + layout->thread_next);
	} else if (scratch->interpreter) {
		scratch->thread = user_word(scratch->interpreter + layout->interpreter_threads);
		scratch->interpreter = user_word(scratch->interpreter + layout->interpreter_next);
	} else {
		return true;
	}
	return start_walk(scratch);
}

/* A program that embeds Python may have its own copy of the type, which is then known by name. */
static __always_inline bool is_code(struct scratch *scratch)
{
	const __u64 code_and_nul = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24;
	__u64 type = FIELD(__u64, scratch->code_fields, OBJECT_TYPE);

	return type == scratch->python.code_type ||
	       (user_word(user_word(type + TYPE_NAME)) & 0xffffffffff) == code_and_nul;
}

static __always_inline bool load_code(struct scratch *scratch, __u64 code)
{
	const struct python_layout *layout = &scratch->python.layout;
	__u64 size = scratch->python.minor >= 11 ? layout->code_bytecode : layout->code_lines + 8;

	if (code == scratch->last_code)
		return true;
	scratch->last_code = code;
	return !bpf_probe_read_user(scratch->code_fields, at_most(size, OBJECT_SIZE), (void *)code) &&
	       is_code(scratch) && identify_code();
}

/* Up to 3.11 each run of the evaluation loop has a "C frame" of its own; 3.9 has nothing. */
static __always_inline __u64 take_anchor(struct scratch *scratch)
{
	const struct python_layout *layout = &scratch->python.layout;
	__u32 minor = scratch->python.minor;
	__u64 cframe = scratch->cframe;

	if (minor == 9)
		return ANCHOR_UNKNOWN;
	if (minor > 11 || (minor == 11 && !FIELD(__u8, scratch->frame_fields, layout->frame_is_entry)))
		return 0;
	scratch->cframe = user_word(cframe + layout->cframe_previous);
	return cframe;
}

static __always_inline bool describe_frame(struct scratch *scratch, struct python_frame *frame)
{
	const struct python_layout *layout = &scratch->python.layout;
	__u32 minor = scratch->python.minor;
	__u64 size = minor >= 11 ? layout->frame_owner + 1 : layout->frame_instruction + 4, code;
	__u8 owner;

	if (bpf_probe_read_user(scratch->frame_fields, at_most(size, OBJECT_SIZE), (void *)scratch->frame))
		return false;
	owner = FIELD(__u8, scratch->frame_fields, layout->frame_owner);
	if (minor >= 12 && owner >= FIRST_SHIM_OWNER) {
		/* Each run of the evaluation loop starts with a shim that lives in its native frame. */
		frame->anchor = scratch->frame;
		return true;
	}
	code = FIELD(__u64, scratch->frame_fields, layout->frame_code) & ~CODE_POINTER_TAGS;
	if (!code || !load_code(scratch, code))
		return false;
	frame->code = scratch->code_record.code.id;
	frame->anchor = take_anchor(scratch);
	if (minor <= 10) {
		frame->offset = FIELD(__s32, scratch->frame_fields, layout->frame_instruction) * (minor == 9 ? 1 : 2);
		return true;
	}
	frame->offset = FIELD(__u64, scratch->frame_fields, layout->frame_instruction) - code - layout->code_bytecode;
	/* Python's own tracebacks leave out a frame that is still being set up. */
	if (owner != OWNED_BY_GENERATOR &&
	    frame->offset < 2 * FIELD(__s32, scratch->code_fields, layout->code_first_traceable))
		frame->code = 0;
	return true;
}

LOOP_BODY(walk_frame)
{
	struct python_frame frame = {};

	if (!scratch->frame)
		return true;
	if (!describe_frame(scratch, &frame)) {
		scratch->record.stack.flags |= STACK_PYTHON_UNREADABLE;
		return true;
	}
	*(struct python_frame *)append(scratch, sizeof(frame)) = frame;
	scratch->record.stack.python_frames++;
	scratch->frame = FIELD(__u64, scratch->frame_fields, scratch->python.layout.frame_previous);
	return false;
}

/* `known` keeps the task's PyThreadState from one call to the next. */
static __always_inline void capture_python(struct scratch *scratch, const struct space *space, __u64 *known)
{
	struct stack_head *stack = &scratch->record.stack;
	struct interpreter *python = bpf_map_lookup_elem(&interpreters, &stack->process);

	if (!python || python->born != space->born)
		return;
	scratch->python = *python;
	scratch->thread = *known;
	if (!start_walk(scratch)) {
		scratch->interpreter = user_word(scratch->python.runtime + scratch->python.layout.runtime_interpreters);
		scratch->thread = 0;
		bpf_loop(MAX_THREAD_SEARCH, search_threads_step, NULL, 0);
	}
	scratch->last_code = 0;
	/* There may be a shim for every frame. */
	bpf_loop(at_most(2ULL * stack_settings.max_frames + 2, MAX_PYTHON_FRAMES), walk_frame_step, NULL, 0);
	if (scratch->frame && !(stack->flags & STACK_PYTHON_UNREADABLE))
		stack->flags |= STACK_PYTHON_AT_LIMIT;
	/* A state that has been freed can still bear this thread's id, so trust only one that led to code. */
	*known = scratch->last_code && !(stack->flags & STACK_PYTHON_UNREADABLE) ? scratch->thread : 0;
}
