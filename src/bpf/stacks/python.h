/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Walks the calling thread's Python frames, which cannot change while it is in a call. */
#pragma once

#include "native.h"
#include "python_code.h"
#include "spaces.h"

#define MAX_THREAD_SEARCH 8192
#define OWNED_BY_GENERATOR 1
#define FIRST_SHIM_OWNER 3
#define CODE_POINTER_TAGS 3ULL
#define NO_FIELD 0xffff

/* Starts a walk at `thread`, if that state is running code and the calling thread may be the one that runs it. */
GLOBAL int start_walk(void)
{
	struct scratch *scratch = get_scratch();
	const struct python_layout *layout;
	bool is_own = false, trusts_id = true;
	__u64 thread;
	__u32 minor;

	if (!scratch)
		return false;
	layout = &scratch->python.layout;
	minor = scratch->python.minor;
	scratch->frame = 0;
	if (!(thread = scratch->thread))
		return false;
	scratch->state_kind = minor == 9 ? STATE_OWN : STATE_ANCHORED;
	/* Up to 3.12 a thread may borrow a state, which then still has the id of its maker. */
	if (minor >= 10 && minor <= 12) {
		scratch->cframe = user_word(thread + layout->thread_cframe);
		is_own = scratch->cframe - scratch->stack_start < scratch->stack_size;
		trusts_id = !scratch->is_stack_whole;
	} else if (minor == 9 && scratch->interpreter && !user_word(thread + layout->thread_next)) {
		/* This is the oldest state of a subinterpreter. The reader looks for its frames on the stack. */
		scratch->state_kind = STATE_UNSURE;
		is_own = true;
	}
	if (!is_own && !(trusts_id && is_own_thread_id(user_word(thread + layout->thread_id))))
		return false;
	if (minor == 11 || minor == 12)
		scratch->frame = user_word(scratch->cframe + layout->cframe_frame);
	else
		scratch->frame = user_word(thread + layout->thread_frame);
	return scratch->frame != 0;
}

/*
 * Moves on in the lists of states, and returns false at their end. The "current" state is no help: it is
 * cleared whenever the GIL is let go, as around most calls.
 */
static __always_inline bool next_state(struct scratch *scratch)
{
	const struct python_layout *layout = &scratch->python.layout;

	if (scratch->thread) {
		scratch->thread = user_word(scratch->thread + layout->thread_next);
	} else if (scratch->interpreter) {
		scratch->thread = user_word(scratch->interpreter + layout->interpreter_threads);
		scratch->interpreter = user_word(scratch->interpreter + layout->interpreter_next);
	} else {
		return false;
	}
	return true;
}

LOOP_BODY(search_threads)
{
	return !next_state(scratch) || start_walk();
}

/* A program that embeds Python may have its own copy of the type, which is then known by name. */
static __always_inline bool is_code(struct scratch *scratch)
{
	const __u64 code_and_nul = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24;
	const struct python_layout *layout = &scratch->python.layout;
	__u64 type = FIELD(__u64, scratch->code_fields, OBJECT_TYPE(layout));

	return type == scratch->python.code_type ||
	       (user_word(user_word(type + TYPE_NAME(layout))) & 0xffffffffff) == code_and_nul;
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
		return scratch->has_subinterpreters ? scratch->frame : ANCHOR_UNKNOWN;
	if (minor > 11 || (minor == 11 && !FIELD(__u8, scratch->frame_fields, layout->frame_is_entry)))
		return 0;
	scratch->cframe = user_word(cframe + layout->cframe_previous);
	return cframe;
}

/* Without the GIL, from 3.14 on, each thread but the first runs its own copy of the bytecode. */
static __always_inline __u64 bytecode_of(struct scratch *scratch, __u64 code)
{
	const struct python_layout *layout = &scratch->python.layout;
	__u64 index = FIELD(__u32, scratch->frame_fields, layout->frame_copy_index);

	if (layout->frame_copy_index == NO_FIELD || !index)
		return code + layout->code_bytecode;
	/* The array starts with its length. */
	return user_word(FIELD(__u64, scratch->code_fields, layout->code_copies) + 8 * (index + 1));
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
	frame->offset = FIELD(__u64, scratch->frame_fields, layout->frame_instruction) - bytecode_of(scratch, code);
	/* Python's own tracebacks leave out a frame that is still being set up. */
	if (owner != OWNED_BY_GENERATOR &&
	    frame->offset < 2 * FIELD(__s32, scratch->code_fields, layout->code_first_traceable))
		frame->code = 0;
	return true;
}

static __always_inline void add_frame(struct scratch *scratch, __u64 code, __u64 anchor, __s64 offset)
{
	struct python_frame *frame = append(scratch, sizeof(*frame));

	frame->code = code, frame->anchor = anchor, frame->offset = offset;
	scratch->record.stack.python_frames++;
}

/* With subinterpreters a thread may be running several states, so this also searches for the next. */
LOOP_BODY(walk_frame)
{
	struct python_frame frame = {};

	if (!scratch->frame) {
		if (!scratch->has_subinterpreters || !next_state(scratch))
			return true;
		if (start_walk() && scratch->record.stack.python_frames < MAX_PYTHON_FRAMES)
			add_frame(scratch, 0, ANCHOR_NEW_STATE, scratch->state_kind);
		return false;
	}
	if (scratch->record.stack.python_frames >= MAX_PYTHON_FRAMES)
		return true;
	if (describe_frame(scratch, &frame)) {
		add_frame(scratch, frame.code, frame.anchor, frame.offset);
		scratch->frame = FIELD(__u64, scratch->frame_fields, scratch->python.layout.frame_previous);
		return false;
	}
	/* Another thread may be changing the frames of a state that only might be this one's. */
	scratch->frame = scratch->last_code = 0;
	if (scratch->state_kind == STATE_UNSURE)
		return false;
	scratch->record.stack.flags |= STACK_PYTHON_UNREADABLE;
	return true;
}

/* Notes how far the calling thread's stack reaches from its stack pointer. */
static __always_inline void measure_stack(struct scratch *scratch)
{
	struct stack_head *stack = &scratch->record.stack;
	__u64 size;

	scratch->stack_start = stack->registers[DWARF_SP] & ~7ULL;
	size = own_stack_size(bpf_get_current_task(), scratch->stack_start);
	scratch->is_stack_whole = size <= MAX_COPY;
	scratch->stack_size = scratch->is_stack_whole ? size : OPEN_ENDED_COPY;
}

/* `known` keeps the task's PyThreadState from one call to the next. */
static __always_inline void capture_python(struct scratch *scratch, const struct space *space, __u64 *known)
{
	const struct python_layout *layout = &scratch->python.layout;
	struct stack_head *stack = &scratch->record.stack;
	struct interpreter *python = bpf_map_lookup_elem(&interpreters, &stack->process);
	/* There may be a shim for every frame. */
	__u32 steps = at_most(2ULL * stack_settings.max_frames + 2, MAX_PYTHON_FRAMES);
	__u64 newest;

	if (!python || python->born != space->born)
		return;
	scratch->python = *python;
	measure_stack(scratch);
	newest = user_word(scratch->python.runtime + layout->runtime_interpreters);
	scratch->has_subinterpreters = newest && user_word(newest + layout->interpreter_next);
	scratch->thread = scratch->has_subinterpreters ? 0 : *known;
	scratch->interpreter = scratch->last_code = 0;
	if (!start_walk()) {
		scratch->interpreter = newest;
		scratch->thread = 0;
		if (scratch->has_subinterpreters)
			steps = MAX_THREAD_SEARCH + MAX_PYTHON_FRAMES;
		else
			bpf_loop(MAX_THREAD_SEARCH, search_threads_step, NULL, 0);
	}
	bpf_loop(steps, walk_frame_step, NULL, 0);
	if (scratch->frame)
		stack->flags |= STACK_PYTHON_AT_LIMIT;
	/* A state that has been freed can still bear this thread's id, so trust only one that led to code. */
	*known = scratch->last_code && !scratch->has_subinterpreters ? scratch->thread : 0;
}
