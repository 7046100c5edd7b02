/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel side of --wakers. It sends nothing: the core adds what it notes here to the call's record. */

#include "ring.h"
#include "wakers/packets.h"

/* A call that was found blocked at attach has no entry, and is its task's first. */
static __always_inline bool is_in_selected_call(const struct task_state *state)
{
	return state->in_call || (state->blocked_since && !state->call.head.seq);
}

/* This runs where the waker does. sched_wakeup would not do, since it may run on the sleeper's CPU. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *ctx)
{
	struct task_struct *sleeper = (void *)ctx[0];
	struct task_state *state = traced_state(sleeper);
	struct waker_description waker = {};
	struct wake_state *wake;
	__u32 call, sleeps, wakeups = 0;
	bool is_interruptible, is_leaving_cpu = false;

	if (!state)
		return 0;
	wake = &state->wake;
	call = state->call.head.seq + 1;
	if (!is_in_selected_call(state))
		return 0;
	describe_context(&waker);
	/* It has not gone to sleep yet, and now will not. */
	if (waker.kind == WAKER_TASK && state->task == bpf_get_current_task())
		return 0;
	is_interruptible = sleeper->__state & TASK_INTERRUPTIBLE;
	if (bpf_core_field_exists(struct task_struct___wakers, on_cpu))
		is_leaving_cpu = PEEK(task_struct___wakers, state->task, on_cpu);
	sleeps = sleeper->nvcsw;

	if (wake->call == call) {
		wakeups = wake->waker.wakeups;
		/*
		 * What a call waits for is what a signal could interrupt. A later sleep on a lock or a page
		 * is part of its work, unless a wake-up between the two was missed.
		 */
		if (wake->was_interruptible && !is_interruptible) {
			if ((__s32)(sleeps - wake->known_sleeps) > 1)
				wake->waker.kind = 0;
			wake->waker.wakeups++;
			wake->known_sleeps = sleeps + is_leaving_cpu;
			return 0;
		}
	}
	waker.time = bpf_ktime_get_ns();
	waker.wakeups = wakeups + 1;
	wake->call = 0;
	barrier();
	wake->waker = waker;
	wake->was_interruptible = is_interruptible;
	wake->known_sleeps = sleeps + is_leaving_cpu;
	barrier();
	wake->call = call;
	return 0;
}
