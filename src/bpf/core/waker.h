/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The core's part in --wakers. wakers.bpf.c notes the wake-ups. */
#pragma once

#include "../shared.h"

/* Those of stage.h, which calls this file. */
static struct augmented_arg *open_arg(struct task_state *state, __u64 tag, __u64 source);
static void close_arg(struct task_state *state, struct augmented_arg *arg, __u32 size, __s32 err);

static __always_inline void await_waker(struct task_state *state)
{
	if (settings.names_wakers)
		state->wake.entry_sleeps = bpf_get_current_task_btf()->nvcsw;
}

/* Whether the current task's call has a waker that can be trusted. */
static __always_inline bool has_waker(const struct task_state *state)
{
	const struct wake_state *wake = &state->wake;
	__u32 sleeps;

	if (wake->call != state->call.head.seq + 1)
		return false;
	sleeps = bpf_get_current_task_btf()->nvcsw;
	/* It was woken on its way to sleep. */
	if (state->call.head.flags & FLAG_NO_ENTRY ? !state->blocked_since : sleeps == wake->entry_sleeps)
		return false;
	/* If it has slept once more, the kernel skipped the program at that wake-up. */
	return (__s32)(sleeps - wake->known_sleeps) <= 0;
}

/* False if a waker that came too late is writing there from another CPU. */
static __always_inline bool copy_waker(const struct task_state *state, struct waker_description *waker)
{
	const struct wake_state *wake = &state->wake;

	*waker = wake->waker;
	barrier();
	return waker->kind && wake->call == state->call.head.seq + 1 && wake->waker.time == waker->time;
}

GLOBAL int add_waker(struct task_state *state)
{
	struct augmented_arg *arg;

	if (!state || !has_waker(state))
		return 0;
	/* Large arguments must not crowd it out. */
	state->spent = 0;
	if ((arg = open_arg(state, SOURCE_WAKER, 0)) && copy_waker(state, (void *)arg->payload))
		close_arg(state, arg, sizeof(struct waker_description), 0);
	return 0;
}
