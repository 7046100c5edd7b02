/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A thread's whole time on a CPU. The scheduler adds the current slice only at a tick or a switch,
 * and for a short thread that is most of its time. So the rest follows when it leaves its CPU for good.
 */
#pragma once

#include "../ring.h"

#define TASK_DEAD 0x80

static __always_inline void send_total_time(struct task_state *state, struct task_struct *task)
{
	__u64 total = task->se.sum_exec_runtime;
	struct {
		struct record_head head;
		__u64 nanos;
	} record = { .nanos = total - state->sent_time };

	state->sent_time = total;
	fill_head(&record.head, RECORD_TOTAL_TIME, state, task);
	send_event(&record.head, sizeof(record), false);
}

static __always_inline void begin_last_slice(struct task_state *state, struct task_struct *task)
{
	if (!settings.sends_total_times)
		return;
	send_total_time(state, task);
	state->is_in_last_slice = true;
	COUNT(last_slices);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *ctx)
{
	struct task_struct *task = (void *)ctx[1];
	struct task_state *state;

	if (task->__state != TASK_DEAD || !(state = find_state(task)) || !state->is_in_last_slice)
		return 0;
	state->is_in_last_slice = false;
	send_total_time(state, task);
	__sync_fetch_and_add(&totals.last_slices, -1);
	return 0;
}
