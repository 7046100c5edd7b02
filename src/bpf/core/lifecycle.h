/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Fork, exec and exit, which keep pids_to_trace current. */
#pragma once

#include "exec.h"
#include "names.h"
#include "syscalls.h"
#include "total_time.h"

/*
 * A kernel may skip on_free and not count the miss. The state then stays at an address that a new
 * task is given, and would hide that task. Only adopt_targets can have made the new task's own state.
 */
static __always_inline void drop_stale_state(struct task_struct *child)
{
	struct task_state *state = find_state(child);

	if (!state || state->mode == TASK_NEW)
		return;
	if (state->mode != TASK_GONE && state->call.head.tid == (__u32)tid_in_ns(state->task, settings.pid_ns))
		return;
	if (stop_task(state)) {
		/* Its exit was skipped too. */
		close_tallies(state);
		COUNT(lost_events);
		count_task_gone();
	}
	delete_state(child);
}

SEC(NEW_TASK_SECTION)
int on_fork(__u64 *ctx)
{
	struct task_struct *parent = bpf_get_current_task_btf(), *child = (void *)ctx[0];
	bool is_thread = child->tgid == parent->tgid;
	struct task_state *maker, *state;
	__u64 address;

	drop_stale_state(child);
	if (!is_user_task(child) || !(maker = current_state(parent, false)))
		return 0;
	if (maker->mode != TASK_TRACED && maker->mode != TASK_MUTED)
		return 0;
	if (!(maker->follow & (is_thread ? FOLLOW_THREADS : FOLLOW_PROCESSES)))
		return 0;
	address = address_of(child);
	/* One that comes into scope later is taken in then. */
	if ((!maker->filter && !may_be_target(address)) || !(state = create_state(address)))
		return 0;
	state->follow = maker->follow;
	state->exec_id = child->self_exec_id;
	state->filter = maker->filter & FILTER_CHILDREN;
	start_task(state, address, maker->task);
	return 0;
}

static __always_inline void follow_exec(__u64 *ctx, __u32 copy)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state;

	if (settings.names.first)
		take_if_named(task, address_of((void *)ctx[2]));
	state = traced_state(task);
	if (state && state->exec_id != task->self_exec_id)
		report_exec(state, task, address_of((void *)ctx[2]), copy);
}
PROGRAM_WITH_SPARES(sched_process_exec, on_exec, follow_exec)

/* `tid` is that of `task`; the state may be its leader's. */
static __always_inline void send_exit(const struct task_state *state, struct task_struct *task, __u32 tid,
				      __u16 flags, bool urgent)
{
	struct exit_record record = { .inner = state->inner, .status = task->exit_code, .group_status = -1 };

	fill_head(&record.head, RECORD_EXIT, state, task);
	record.head.flags = flags;
	record.head.tid = tid;
	if (task->signal->flags & SIGNAL_GROUP_EXIT)
		record.group_status = task->signal->group_exit_code;
	send_event(&record.head, sizeof(record), urgent);
}

static __always_inline void announce_end(struct task_state *state, struct task_struct *task)
{
	__u16 flags = 0;

	/* Under -t the other threads' exits will not be seen. */
	if (!task->signal->live.counter || (!state->follow && task->signal->flags & SIGNAL_GROUP_EXIT))
		flags |= FLAG_LAST_THREAD;
	if (!state->call.head.seq && !in_scope(state->task))
		flags |= FLAG_UNSEEN;
	close_tallies(state);
	/* Sent before the count falls, so a reader that sees no task left has every record. */
	send_exit(state, task, state->call.head.tid, flags, totals.live_tasks == 1);
	count_task_gone();
}

/* A call for which seccomp kills the thread fires neither tracepoint, and leaves only its registers. */
static __always_inline void recover_killed_call(struct task_state *state, struct task_struct *task)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	bool compat = in_compat_call(task);
	const struct plan *plan = find_plan(compat, call_number(regs));

	if (!plan || !lone_exit_is_call(state, plan, call_number(regs), -1))
		return;
	begin_call(state, regs, compat, call_number(regs), FLAG_NO_ENTRY);
	state->call.entry_time = bpf_ktime_get_ns();
	end_without_return(state, state->call.entry_time);
}

static __always_inline void follow_exit(__u64 *ctx __attribute__((unused)), __u32 copy __attribute__((unused)))
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = find_state(task);
	bool last_thread = !task->signal->live.counter;

	if (!state) {
		/* A traced process can end in a thread that is not traced, such as a worker of io_uring. */
		if (last_thread && task->pid != task->tgid && (state = find_state(task->group_leader)))
			send_exit(state, task, tid_in_ns(bpf_get_current_task(), settings.pid_ns),
				  FLAG_LAST_THREAD | FLAG_UNSEEN, false);
		return;
	}
	if (state->mode == TASK_MUTED && (last_thread || task->pid != task->tgid)) {
		/* The id may be reused. */
		__u32 id = last_thread ? state->call.head.pid : state->call.head.tid;

		bpf_map_delete_elem(&pids_filtered, &id);
	}
	if (!stop_task(state))
		return;
	if (state->in_call && totals.tracing) {
		state->in_call = false;
		barrier();
		end_without_return(state, bpf_ktime_get_ns());
	} else if (totals.tracing && killed_by_seccomp(state->task)) {
		recover_killed_call(state, task);
	}
	begin_last_slice(state, task);
	announce_end(state, task);
}
PROGRAM_WITH_SPARES(sched_process_exit, on_exit, follow_exit)

/*
 * Runs in an RCU callback, so never twice at once on a CPU, and before the task's address can be used
 * again. It also ends a task whose exit the kernel skipped, so that the trace does not wait for ever.
 */
SEC("tp_btf/sched_process_free")
int on_free(__u64 *ctx)
{
	struct task_struct *task = (void *)ctx[0];
	struct task_state *state = find_state(task);

	if (!state)
		return 0;
	if (stop_task(state)) {
		if (state->in_call && totals.tracing)
			COUNT(lost_calls);
		announce_end(state, task);
	}
	delete_state(task);
	return 0;
}
