/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The record of an exec, which has the new program's name and arguments. */
#pragma once

#include "interpreter.h"

#define ARGV_SIZE (24 * 1024)

struct exec_buffer {
	struct exec_record record;
	__u8 strings[CHUNK + ARGV_SIZE + 8];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, PROGRAM_COPIES);
	__type(key, __u32);
	__type(value, struct exec_buffer);
} exec_scratch SEC(".maps");

struct mm_struct___title {
	unsigned long start_stack, env_start, env_end;
} __attribute__((preserve_access_index));

/*
 * A process that was found running may have written a title over its arguments and on into its
 * environment. As for /proc/PID/cmdline, the sign is that the arguments' last byte is not NUL, and
 * the title then ends at its first NUL. Takes the size of what is in `buffer`, and returns the new one.
 */
static __always_inline __u64 read_title(struct exec_buffer *buffer, __u64 size, struct task_struct *task)
{
	struct mm_struct___title *mm = (void *)task->mm;
	__u64 start = task->mm->arg_start, end = task->mm->arg_end, room;
	__u8 last = 0;
	long length;

	/* The program's first stack word still says how many arguments it began with. */
	read_user(&buffer->record.argc, sizeof(buffer->record.argc), mm->start_stack, task);
	read_user(&last, 1, end - 1, task);
	if (!last)
		return size;
	room = (mm->env_start == end ? mm->env_end : end) - start;
	barrier_var(room);
	if (room > CHUNK)
		room = CHUNK;
	if (read_user(&buffer->strings[CHUNK], room, start, task))
		return 0;
	/* What follows the title is the environment, which must not be sent even as padding. */
	length = bpf_probe_read_kernel_str(buffer->strings, room + 1, &buffer->strings[CHUNK]);
	if (length <= 0 || length > CHUNK + 1)
		return 0;
	__builtin_memset(&buffer->strings[length], 0, 8);
	/* Without its NUL, a title that fills the page shows as cut. */
	return length > CHUNK ? CHUNK : length;
}

/* Appends argv after `filename_size` bytes of file name, and sends the record. */
static __always_inline bool send_exec(struct exec_buffer *buffer, __u64 filename_size,
				      struct task_struct *task, struct task_struct *other)
{
	__u64 start = task->mm->arg_start, size = task->mm->arg_end - start;

	barrier_var(filename_size);
	if (filename_size > CHUNK)
		filename_size = 0;
	if (size > ARGV_SIZE)
		size = ARGV_SIZE;
	if (read_user(&buffer->strings[filename_size], size, start, other))
		size = 0;
	if (other && size)
		size = read_title(buffer, size, other);
	buffer->record.filename_size = filename_size;
	buffer->record.argv_size = size;
	size = (sizeof(buffer->record) + filename_size + size + 7) & ~7ULL;
	barrier_var(size);
	return size <= sizeof(*buffer) && send_event(&buffer->record.head, size, false);
}

/* Brings the state up to date with an exec of its task. */
static __always_inline void note_exec(struct task_state *state)
{
	state->exec_id = PEEK(task_struct, state->task, self_exec_id);
	state->launching = false;
	/* A thread that execs takes over its leader's id, and the reader starts its slots afresh. */
	read_ids(state);
	forget_fds(state);
	/* The old memory is gone, and every exec exits as execve, whichever of them it was. */
	state->faulted = false;
	state->skip_exit = !state->in_call;
}

/* For an exec that returns with success. If the kernel skipped every copy of on_exec, it is lost. */
GLOBAL int count_exec_if_missed(struct task_state *state)
{
	if (!state || state->exec_id == PEEK(task_struct, state->task, self_exec_id))
		return 0;
	note_exec(state);
	state->broken = state->in_call;
	COUNT(lost_events);
	return 0;
}

/* The current task has just started the program whose struct linux_binprm is at `program`. */
static __always_inline void report_exec(struct task_state *state, struct task_struct *task, __u64 program,
					__u32 copy)
{
	struct exec_buffer *buffer;
	__u64 filename;

	if (!(buffer = bpf_map_lookup_elem(&exec_scratch, &copy)))
		return;
	buffer->record.old_tid = state->call.head.tid;
	note_exec(state);

	filename = PEEK(linux_binprm, program, filename);
	fill_head(&buffer->record.head, RECORD_EXEC, state, task);
	buffer->record.head.flags = filename != PEEK(linux_binprm, program, interp) ? FLAG_INTERPRETED : 0;
	buffer->record.argc = PEEK(linux_binprm, program, argc);
	buffer->record.envc = PEEK(linux_binprm, program, envc);
	if (!send_exec(buffer, bpf_probe_read_kernel_str(buffer->strings, CHUNK, (void *)filename), task, NULL))
		state->broken = state->in_call;
}
