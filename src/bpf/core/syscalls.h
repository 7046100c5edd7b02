/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The programs at syscall entry and exit. They pair by task, never by number. */
#pragma once

#include "../outcome.h"
#include "exec.h"
#include "follower.h"
#include "short_steps.h"
#include "targets.h"

enum work_left { WORK_AT_ENTRY, WORK_AT_EXIT, WORK_AFTER_COMPANION, WORK_WITHOUT_RETURN };

static __always_inline bool leave_work(struct task_state *state, enum work_left work, __u16 entry, __u16 exit)
{
	state->work_left = work;
	state->entry_plan = entry;
	state->exit_plan = exit;
	return true;
}

/* The call's time starts once its arguments have been captured. */
static __always_inline void open_call(struct task_state *state)
{
	state->call.entry_time = bpf_ktime_get_ns();
	if (!totals.first_entry)
		__sync_val_compare_and_swap(&totals.first_entry, 0, state->call.entry_time);
	/* A sweep on another CPU may read the call from here on. */
	barrier();
	state->in_call = true;
}

/* A program that is its own follower would gain nothing from the short steps. */
enum steps { ALL_IN_FOLLOWER, SHORT_STEPS };

/* Returns whether follow_call has work left. So does `leave_with`. */
static __always_inline bool enter_with(enum steps steps, struct pt_regs *regs, long nr)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool compat = in_compat_call(task);
	const struct plan *plan = find_plan(compat, nr);
	struct task_state *state;
	__u32 pc;

	if (!plan || !(plan->flags & (PLAN_SELECTED | PLAN_WATCHED)))
		return false;
	state = current_state(task, plan->flags & PLAN_WATCHED);
	if (!state || state->mode != TASK_TRACED || !totals.tracing)
		return false;
	if (state->in_call) {
		/* The kernel skipped the exit program. */
		state->in_call = false;
		COUNT(lost_calls);
		end_call(state, false);
	}
	if (!(plan->flags & PLAN_SELECTED))
		return false;
	if (!in_scope(state->task) || (state->launching && !(plan->flags & PLAN_WATCHED))) {
		/* If this call brings the task into scope, its exit is no call of ours. */
		state->skip_exit = true;
		return false;
	}

	begin_call(state, regs, compat, nr, 0);
	if (plan->flags & PLAN_TAKES_STACK)
		state->regs[0] = state->call.args[0] = stack_register(regs, compat);
	pc = settings.has_steps ? plan->entry : 0;
	if (pc && steps == SHORT_STEPS)
		pc = take_short_entry_steps(state, pc);
	if (pc)
		return leave_work(state, WORK_AT_ENTRY, pc, 0);
	open_call(state);
	return false;
}

static __always_inline bool is_pending(__u64 task, int signal)
{
	return peek(FIELD_AT(task_struct, task, pending.signal)) >> (signal - 1) & 1;
}

/*
 * A call broken off by SIGKILL, or by another thread's exit, exec or death, never returns to its
 * caller. Only in the thread that takes a fatal signal does it end with a restart code, as under ptrace.
 */
static __always_inline bool killed_in_call(const struct task_state *state, __s64 ret)
{
	__u32 signal;

	if (ret != -EINTR && (ret > -ERESTARTSYS || ret < -ERESTART_RESTARTBLOCK))
		return false;
	if (!is_pending(state->task, SIGKILL))
		return false;
	if (state->call.head.tid != state->call.head.pid)
		return !state->has_fatal_signal;
	signal = PEEK(signal_struct, PEEK(task_struct, state->task, signal), group_exit_code) & 0x7f;
	return signal == 0 || signal == SIGKILL;
}

static __always_inline bool killed_by_seccomp(__u64 task)
{
	return bpf_core_field_exists(struct task_struct, seccomp.mode) &&
	       PEEK(task_struct, task, seccomp.mode) == SECCOMP_MODE_DEAD;
}

GLOBAL int end_without_return(struct task_state *state, __u64 now)
{
	if (!state)
		return 0;
	state->call.head.flags |= FLAG_NO_RETURN;
	if (settings.outcome == OUTCOME_ANY && duration_passes(state->call.entry_time, now))
		deliver_call(state, bpf_get_current_task_btf(), now, false);
	else
		end_call(state, false);
	return 0;
}

static __always_inline bool leave_with(enum steps steps, struct pt_regs *regs, long ret)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool compat = in_compat_call(task);
	__s32 nr = call_number(regs);
	const struct plan *plan = find_plan(compat, nr);
	struct task_state *state;
	bool has_companion;
	__u64 now;

	if (!plan || !(plan->flags & (PLAN_SELECTED | PLAN_WATCHED))) {
		if (settings.adopts_at_any_call)
			current_state(task, false);
		return false;
	}
	state = current_state(task, false);
	if (!state || state->mode != TASK_TRACED || !tracing())
		return false;
	/* A companion's record is stamped after the call's end, and only a shared ring keeps it first. */
	has_companion = state->exit_time;
	now = state->exit_time ?: bpf_ktime_get_ns();
	state->exit_time = 0;
	ret = widen_result(ret, compat);
	/* The other watched number is the last slot's, under which a sigreturn exits. */
	if (plan->flags & PLAN_WATCHED && !ret && (__u32)nr < PLAN_SLOTS - 1)
		count_exec_if_missed(state);

	if (state->in_call) {
		state->in_call = false;
		barrier();
	} else {
		bool is_call = lone_exit_is_call(state, plan, nr, ret);

		state->skip_exit = false;
		if (!is_call)
			return false;
		begin_call(state, regs, compat, nr, FLAG_NO_ENTRY);
		state->call.entry_time = known_start(state, now);
		state->faulted = true;
		if (ret == widen_result(rolled_back_result(regs), compat) && is_pending(state->task, SIGSYS)) {
			state->skip_exit = killed_by_seccomp(state->task);
			state->call.head.time = now;
			return leave_work(state, WORK_WITHOUT_RETURN, plan->entry, 0);
		}
	}
	if (killed_in_call(state, ret)) {
		end_without_return(state, now);
		return false;
	}
	if (!outcome_passes(ret) || !duration_passes(state->call.entry_time, now)) {
		end_call(state, false);
		return false;
	}
	state->call.ret = ret;
	/* After an exec or a sigreturn the number has changed, and the old memory says nothing. */
	if (settings.has_steps && nr == state->call.nr && call_abi(compat) == state->call.abi &&
	    (state->faulted || plan->exit)) {
		state->regs[REG_RET] = ret;
		state->call.head.time = now;
		if (state->faulted || steps != SHORT_STEPS || !took_short_exit_step(state, plan->exit))
			return leave_work(state, has_companion ? WORK_AFTER_COMPANION : WORK_AT_EXIT, plan->entry,
					  plan->exit);
	}
	deliver_call(state, task, now, !has_companion);
	return false;
}

static __always_inline void capture_at_exit(struct task_state *state)
{
	state->regs[REG_RET] = state->call.ret;
	if (state->faulted) {
		/* The call has since faulted its inputs in. What the entry run loaded must last. */
		__u64 temporaries[8];

		__builtin_memcpy(temporaries, &state->regs[8], sizeof(temporaries));
		run_plan(state, state->entry_plan, 0, STEP_OVERWRITTEN);
		if (!(state->call.head.flags & FLAG_NO_ENTRY))
			for (int i = 0; i < 8; i++)
				state->regs[8 + i] = state->regs[8 + i] ?: temporaries[i];
	}
	run_plan(state, state->exit_plan, SOURCE_AT_EXIT, skipped_at_exit(state));
}

/* Runs the plan of the current task's call, and goes on where `enter_with` or `leave_with` stopped. */
static __always_inline void follow_call(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = find_state(task);

	if (!state)
		return;
	if (state->work_left == WORK_AT_ENTRY) {
		run_plan(state, state->entry_plan, 0, 0);
		open_call(state);
		return;
	}
	capture_at_exit(state);
	if (state->work_left == WORK_WITHOUT_RETURN)
		end_without_return(state, state->call.head.time);
	else
		deliver_call(state, task, state->call.head.time, state->work_left == WORK_AT_EXIT);
}

static __always_inline struct pt_regs *own_registers(void)
{
	return (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* Every syscall on the machine comes here, and the cast saves it a helper's call. */
static __always_inline struct pt_regs *registers_at(__u64 address)
{
	__u32 type = settings.registers_type;

	return type ? cast_to_struct((void *)address, type) : own_registers();
}

/*
 * As SYSCALL_PROGRAM, for a `body` that may leave work to the follower. The tracepoint is a raw one, as
 * the follower's type asks. A tail call returns only if there is no follower.
 */
#define FOLLOWED_PROGRAM(point, body)                                                     \
	FOLLOWED_FORM("raw_tp/" #point, body, raw, __u64, registers_at(ctx[0]), ctx[1], 0) \
	FOLLOWED_FORM("tracepoint/raw_syscalls/" #point, body, classic,                   \
		      struct trace_event_raw_##point, own_registers(), ctx->CLASSIC_VALUE_##point, 1)
#define FOLLOWED_FORM(section, body, form, context, regs, value, result)                  \
	SEC(section)                                                                      \
	int body##_##form(context *ctx)                                                   \
	{                                                                                 \
		if (body(regs, value)) {                                                  \
			bpf_tail_call(ctx, &form##_follower, FOLLOWER);                   \
			COUNT(lost_calls);                                                \
		}                                                                         \
		return result;                                                            \
	}

static __always_inline bool enter(struct pt_regs *regs, long nr)
{
	return enter_with(SHORT_STEPS, regs, nr);
}

static __always_inline bool leave(struct pt_regs *regs, long ret)
{
	return leave_with(SHORT_STEPS, regs, ret);
}

FOLLOWED_PROGRAM(sys_enter, enter)
FOLLOWED_PROGRAM(sys_exit, leave)
