/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Entry and exit by probes on the selected syscalls' own functions, which leave all other calls alone.
 * The task's registers say which call it is, so it does not matter which numbers share a function.
 */
#pragma once

#include "syscalls.h"

/* The first two are what the program returns at an entry. With the third, a plan has yet to run. */
enum { CALL_AT_RETURN, LEAVE_RETURN, WORK_IS_LEFT };

/* The loader makes this a call of bpf_session_is_return. Older kernels ignore the argument. */
static bool (*const is_at_return)(void *ctx) = (void *)RETURN_PLACEHOLDER;

static __always_inline bool matters(const struct plan *plan)
{
	return plan && plan->flags & (PLAN_SELECTED | PLAN_WATCHED);
}

static __always_inline int at_probed_entry(void *ctx, struct task_struct *task, struct pt_regs *regs)
{
	__s32 nr = call_number(regs);
	const struct plan *plan = find_plan(in_compat_call(task), nr);
	struct task_state *state;
	bool is_syscall;

	if (!plan || !(matters(plan) || plan->flags & PLAN_EXITS_AS_EXECVE))
		return LEAVE_RETURN;
	/* The emulation of the vsyscall page calls these functions too, with -1 as the number. */
	if (nr == -1)
		return LEAVE_RETURN;
	if (!totals.probes_fire)
		totals.probes_fire = true;
	if (!totals.tracing)
		return LEAVE_RETURN;
	is_syscall = bpf_get_attach_cookie(ctx) == PROBE_SYSCALL;
	state = current_state(task, is_syscall && plan->flags & PLAN_WATCHED);
	if (!state || state->mode != TASK_TRACED)
		return LEAVE_RETURN;
	state->is_probed = true;
	/* This is a new call, and the exit that was to be skipped may have had no probe. */
	state->skip_exit = false;
	return is_syscall && enter_with(ALL_IN_FOLLOWER, regs, nr) ? WORK_IS_LEFT : CALL_AT_RETURN;
}

/* A call that seccomp denies ends here, with no entry, as it does at the tracepoint. */
static __always_inline int at_probed_return(struct pt_regs *ctx, struct task_struct *task, struct pt_regs *regs)
{
	__u64 kind = bpf_get_attach_cookie(ctx), result = result_register(ctx);
	struct task_state *state;

	if (kind == PROBE_SECCOMP_ERROR ? !(__s32)result : kind == PROBE_SECCOMP_PERMIT && (__u8)result)
		return 0;
	/* Keeps the compiler from merging the two loads into one through either pointer. */
	barrier_var(result);
	if (kind != PROBE_SYSCALL)
		result = result_register(regs);
	/* The kernel may have skipped the entry. */
	if (tracing() && (state = find_state(task)))
		state->is_probed = true;
	return leave_with(ALL_IN_FOLLOWER, regs, result) ? WORK_IS_LEFT : 0;
}

SEC("kprobe.session")
int on_probe(struct pt_regs *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	int next = is_at_return(ctx) ? at_probed_return(ctx, task, regs) : at_probed_entry(ctx, task, regs);

	if (next != WORK_IS_LEFT)
		return next;
	/* Entry and exit are one program here, so it is its own follower. */
	follow_call();
	return CALL_AT_RETURN;
}

/* No probe sees the return of a call that began before tracing did, so the tracepoint serves for those. */
static __always_inline bool leave_unprobed(struct pt_regs *regs, long ret)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state;

	if (!matters(find_plan(in_compat_call(task), call_number(regs))) || !tracing())
		return false;
	state = current_state(task, false);
	if (!state || state->is_probed)
		return false;
	/* This sends it to the shared ring, as for a companion. A CPU's own may have only one writer. */
	state->exit_time = bpf_ktime_get_ns();
	state->is_probed = true;
	return leave_with(ALL_IN_FOLLOWER, regs, ret);
}
FOLLOWED_PROGRAM(sys_exit, leave_unprobed)

/*
 * Counts the targets that may still need that tracepoint. A task that has returned to its own code
 * keeps the number until its next call or interrupt, which only delays the count of none.
 */
SEC("iter/task")
int count_unprobed(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	const struct task_state *state;
	const struct plan *plan;

	if (!is_user_task(task) || !(state = traced_state(task)) || state->is_probed)
		return 0;
	plan = find_plan(in_compat_call(task), call_number((struct pt_regs *)bpf_task_pt_regs(task)));
	if (plan && plan->flags & PLAN_SELECTED)
		COUNT(unprobed_calls);
	return 0;
}
