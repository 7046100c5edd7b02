/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What tracepoints and page faults share. Their programs cannot be preempted, and never nest on a CPU. */
#pragma once

#include "../ring.h"
#include "../scope.h"
#include "records.h"

/* Those of a launched command begin with its new program. */
static __always_inline bool are_events_wanted(const struct task_state *state, struct task_struct *task)
{
	return tracing() && in_scope(state->task) && !(state->launching && state->exec_id == task->self_exec_id);
}

/* The task's state, if its events are wanted. */
static __always_inline struct task_state *event_state(struct task_struct *task)
{
	struct task_state *state = traced_state(task);

	return state && are_events_wanted(state, task) ? state : NULL;
}

/* Numbers the event, and starts the trace's clock if nothing else has. */
static __always_inline void fill_event_head(struct record_head *head, __u16 kind, struct task_state *state,
					    struct task_struct *task)
{
	fill_head(head, kind, state, task);
	head->seq = state->events++;
	if (!totals.first_entry)
		__sync_val_compare_and_swap(&totals.first_entry, 0, head->time);
	/* Another CPU has just won the race to start it. */
	if (head->time < totals.first_entry)
		head->time = totals.first_entry;
}
