/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* --name: taking a process in as it starts a program of that name. */
#pragma once

#include "targets.h"

#define LONGEST_PATH 4096

/* A run of the automaton that src/capture/names.rs makes. */
struct name_match {
	__u64 text;
	__u64 states;
};

static long match_next_byte(__u32 index, struct name_match *match)
{
	__u8 byte = 0;

	bpf_probe_read_kernel(&byte, 1, (void *)(match->text + index));
	if (!byte)
		return 1;
	if (byte == '/')
		match->states = settings.names.first;
	else
		match->states = (match->states << 1 & settings.names.steps[byte]) |
				(match->states & settings.names.stars);
	return 0;
}

/* Only what follows the last slash counts. */
static __always_inline bool has_chosen_name(__u64 path)
{
	struct name_match match = { .text = path, .states = settings.names.first };

	bpf_loop(LONGEST_PATH, match_next_byte, &match, 0);
	return match.states & settings.names.last;
}

/*
 * The current task has just started the program whose struct linux_binprm is at `program`, and has
 * run none of it. The task's name is cut to 15 bytes, and the file's is whole.
 */
static __always_inline void take_if_named(struct task_struct *task, __u64 program)
{
	__u64 address = bpf_get_current_task();
	struct task_state *state;

	if (find_state(task) || !tid_in_ns(address, settings.pid_ns))
		return;
	if (!has_chosen_name(PEEK(linux_binprm, program, filename)) &&
	    !has_chosen_name(FIELD_AT(task_struct, address, comm)))
		return;
	if (!(state = create_state(address)))
		return;
	state->follow = settings.follow;
	/* This exec is still to be reported. */
	state->exec_id = task->self_exec_id - 1;
	start_task(state, address, 0);
}
