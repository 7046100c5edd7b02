/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Telling which processes are stopped when tracing ends. */
#pragma once

#include "../ring.h"

#define STOPPED_BY_SIGNAL 4   /* the kernel's __TASK_STOPPED */
#define STOPPED_BY_DEBUGGER 8 /* __TASK_TRACED */

/* Signals cannot tell this: the stop may precede the trace, and a SIGCONT with no handler is never delivered. */
static __always_inline void report_if_stopped(const struct task_state *state, struct task_struct *task)
{
	/* A signal stops every thread, but a debugger may hold one while the others run. */
	__u32 stops = STOPPED_BY_SIGNAL | (task->pid == task->tgid ? STOPPED_BY_DEBUGGER : 0);
	struct task_record record = {};

	if (state->mode != TASK_TRACED || !(task->__state & stops))
		return;
	fill_head(&record.head, RECORD_TASK, state, task);
	record.head.flags = FLAG_SNAPSHOT | FLAG_STOPPED;
	send_event(&record.head, sizeof(record), false);
}
