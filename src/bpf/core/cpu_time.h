/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* How long a call was on a CPU, for the table of strace's -c. */
#pragma once

#include "../shared.h"

/* System time is kept in units of 1024 ns, so that 32 bits hold over an hour. */
#define SYSTEM_TIME_SHIFT 10

static __always_inline void start_cpu_time(struct task_state *state, struct task_struct *task)
{
	state->entry_switches = task->nvcsw + task->nivcsw;
	state->entry_system_time = task->stime >> SYSTEM_TIME_SHIFT;
}

/* Exact for a call that kept its CPU. For any other it is the kernel's own account, made at each tick. */
static __always_inline __u64 cpu_time(const struct task_state *state, struct task_struct *task, __u64 now)
{
	__u64 elapsed = now - state->call.entry_time, charged;

	if (state->call.head.flags & FLAG_NO_ENTRY)
		return 0;
	if (state->entry_switches == (__u32)(task->nvcsw + task->nivcsw))
		return elapsed;
	charged = (__u32)((task->stime >> SYSTEM_TIME_SHIFT) - state->entry_system_time);
	charged <<= SYSTEM_TIME_SHIFT;
	return charged < elapsed ? charged : elapsed;
}
