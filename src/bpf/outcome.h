/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whether a call that is returning gets delivered. */
#pragma once

#include "scope.h"

static __always_inline bool is_error(__s64 ret)
{
	return (__u64)ret >= (__u64)-MAX_ERRNO;
}

/* A 32-bit call's result, with errors as under any other ABI. */
static __always_inline __s64 widen_result(__s64 ret, bool compat)
{
	if (!compat)
		return ret;
	return is_error((__s32)ret) ? (__s64)(__s32)ret : (__s64)(__u32)ret;
}

static __always_inline bool outcome_passes(__s64 ret)
{
	__u64 errno = -ret;

	switch (settings.outcome) {
	case OUTCOME_FAILURE:
		return is_error(ret);
	case OUTCOME_SUCCESS:
		return !is_error(ret);
	case OUTCOME_ERRNOS:
		return is_error(ret) && settings.errnos[errno >> 6 & 63] >> (errno & 63) & 1;
	}
	return true;
}

/* Whether the filters are sure to pass a connect that returns at once, to finish later. */
static __always_inline bool delivers_nonblocking_connects(void)
{
	return outcome_passes(-EINPROGRESS) && !settings.min_duration;
}

/* The earliest time at which a call that was not seen to enter is known to have been running. */
static __always_inline __u64 known_start(const struct task_state *state, __u64 now)
{
	return state->blocked_since && !state->call.head.seq ? state->blocked_since : now;
}

static __always_inline bool duration_passes(__u64 start, __u64 now)
{
	return !settings.min_duration || now - start >= settings.min_duration;
}

/* An exit with no entry is a call if seccomp denied it, or if it began before tracing did. */
static __always_inline bool lone_exit_is_call(const struct task_state *state, const struct plan *plan,
					      __s32 nr, __s64 ret)
{
	if (!(plan->flags & PLAN_SELECTED) || state->skip_exit || nr == -1)
		return false;
	/* A new task starts by returning from its maker's call. */
	return !(plan->flags & PLAN_FORKS && ret == 0 && !state->call.head.seq) && in_scope(state->task);
}

/*
 * For a companion's sys_exit program, which runs before the core's: the current task's state if the
 * core is about to deliver this call, else NULL. Set `broken` in it if a record of yours is dropped.
 */
static __always_inline struct task_state *delivered_call(struct pt_regs *regs, __s64 ret)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = traced_state(task);
	bool compat = in_compat_call(task);
	struct plan *plan;
	__u64 start;

	if (!state || !tracing())
		return NULL;
	ret = widen_result(ret, compat);
	if (!state->in_call) {
		plan = find_plan(compat, call_number(regs));
		if (!plan || !lone_exit_is_call(state, plan, call_number(regs), ret))
			return NULL;
	}
	if (!state->exit_time)
		state->exit_time = bpf_ktime_get_ns();
	start = state->in_call ? state->call.entry_time : known_start(state, state->exit_time);
	if (!outcome_passes(ret) || !duration_passes(start, state->exit_time))
		return NULL;
	return state;
}
