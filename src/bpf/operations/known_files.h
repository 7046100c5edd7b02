/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Each request's record describes its file in full. Copying the last description is cheaper than making it. */
#pragma once

#include "../core/interpreter.h"
#include "records.h"

struct known_file {
	__u64 task, mark; /* as in that task's fd_marks */
	__u32 fd, size;
	__u8 arguments[232];
};

/* Only the lane of submissions uses this. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, FD_SLOTS);
	__type(key, __u32);
	__type(value, struct known_file);
} known_files SEC(".maps");

/* Where a record's arguments start, after the description of its operation. */
#define FIRST_ARGUMENT (sizeof(struct augmented_arg) + sizeof(struct operation_description))

/* Runs a plan's first step if that only describes a descriptor. Returns where the plan goes on, or 0. */
GLOBAL int describe_first_file(struct task_state *state, __u32 pc)
{
	const struct step *step = bpf_map_lookup_elem(&plan_steps, &pc);
	struct known_file *known;
	__u64 path, size;
	__u32 fd, slot;

	if (!settings.has_steps || !state || !pc || !step || step->op != OP_FD || step->scale || step->limit)
		return pc;
	fd = state->regs[step->a & 15] + step->imm;
	slot = fd % FD_SLOTS;
	if (step->flags & STEP_UNLESS_CWD || !(known = bpf_map_lookup_elem(&known_files, &slot)))
		return pc;
	state->fd_marks[fd % FD_SLOTS] = known->fd == fd && known->task == state->task ? known->mark : 0;
	if ((path = check_fd(state, fd))) {
		describe_anew(state, fd, path);
		if (settings.describe_all)
			describe_detail(state, fd, path);
		size = (__u64)state->used - FIRST_ARGUMENT;
		barrier_var(size);
		if (size <= sizeof(known->arguments) && !state->call.parts) {
			bpf_probe_read_kernel(known->arguments, size, &state->stage[FIRST_ARGUMENT]);
			known->mark = state->fd_marks[fd % FD_SLOTS];
			known->task = state->task;
			known->fd = fd;
			known->size = size;
		}
	} else if (state->used > FIRST_ARGUMENT) {
		/* The argument that says "as before" gives way to what it stands for. */
		size = known->size;
		barrier_var(size);
		if (size <= sizeof(known->arguments))
			bpf_probe_read_kernel(&state->stage[FIRST_ARGUMENT], size, known->arguments);
		state->used = FIRST_ARGUMENT + size;
	}
	return step->flags & STEP_LAST ? 0 : pc + 1;
}
