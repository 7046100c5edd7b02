/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whether a signal stops its process. No tracepoint tells that, so this decides as get_signal() will. */
#pragma once

#include "../peek.h"

#define STOP_SIGNAL 19 /* SIGSTOP; SIGTSTP, SIGTTIN and SIGTTOU follow it */
#define LAST_TERMINAL_STOP 22
#define DEFAULT_HANDLER 0
#define GROUP_INDEX 2 /* the kernel's PIDTYPE_PGID */
#define SESSION_INDEX 3
#define DEEPEST_JOB 64

struct job_walk {
	__u64 task, group, session;
	__u64 has_shell;
};

static __always_inline __u64 pid_of_type(__u64 task, __u32 index)
{
	return peek(FIELD_AT(signal_struct, PEEK(task_struct, task, signal), pids) + index * sizeof(void *));
}

static long look_at_parent(__u32 index __attribute__((unused)), struct job_walk *walk)
{
	walk->task = PEEK(task_struct, walk->task, real_parent);
	if (pid_of_type(walk->task, GROUP_INDEX) == walk->group)
		return 0;
	walk->has_shell = pid_of_type(walk->task, SESSION_INDEX) == walk->session;
	return 1;
}

/*
 * `action` is the address of the signal's struct k_sigaction, which starts with the handler. The
 * terminal's stops are discarded in a group that has no parent in its session to continue it.
 */
static __always_inline bool signal_stops(int signal, __u64 action, __u64 task)
{
	struct job_walk walk = { .task = task };

	if (signal < STOP_SIGNAL || signal > LAST_TERMINAL_STOP || peek(action) != DEFAULT_HANDLER)
		return false;
	if (signal == STOP_SIGNAL)
		return true;
	walk.group = pid_of_type(task, GROUP_INDEX);
	walk.session = pid_of_type(task, SESSION_INDEX);
	bpf_loop(DEEPEST_JOB, look_at_parent, &walk, 0);
	return walk.has_shell;
}
