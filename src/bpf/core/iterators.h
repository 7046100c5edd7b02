/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Programs that rtrace runs over all tasks: to attach, and to show calls that are in progress. */
#pragma once

#include "lifecycle.h"
#include "stopped.h"

#define MAX_ANCESTORS 4096
#define TASK_RUNNING 0

/* What -p and -t name, by id in rtrace's namespace. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u32);
} attach_roots SEC(".maps");

/* With this bit, a key is the kernel's id of a process of which -t names a thread. */
#define HAS_CHOSEN_THREAD (1U << 31)

static __always_inline bool has_chosen_thread(struct task_struct *task)
{
	__u32 key = task->tgid | HAS_CHOSEN_THREAD;

	return bpf_map_lookup_elem(&attach_roots, &key);
}

struct snapshot_buffers {
	struct task_state state;
	struct exec_buffer exec;
};

/* A blocked task may wake at any moment and use its own state, so its call is captured here. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct snapshot_buffers);
} snapshot_scratch SEC(".maps");

/* Marks `id` as found, if it was named as one of `kinds`. */
static __always_inline __u32 find_root(__u32 id, __u32 kinds)
{
	__u32 *root = bpf_map_lookup_elem(&attach_roots, &id);

	if (!root || !(*root & kinds))
		return 0;
	*root |= ROOT_FOUND;
	return *root;
}

struct ancestry {
	__u64 task;
	__u64 chosen;
};

static long check_ancestor(__u32 index __attribute__((unused)), struct ancestry *walk)
{
	__u32 pid = pid_in_ns(walk->task, settings.pid_ns);

	walk->chosen = find_root(pid, ROOT_PROCESS);
	walk->task = PEEK(task_struct, walk->task, real_parent);
	return walk->chosen || !pid || !(settings.follow & FOLLOW_PROCESSES) || settings.leaves_running_children;
}

/* Run until it adopts nothing more, since a task that it has yet to reach may fork behind it. */
SEC("iter/task")
int adopt_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_state *state;
	struct ancestry walk = {};
	__u64 address;
	__u32 root, tid;

	if (!is_user_task(task))
		return 0;
	walk.task = address = address_of(task);
	tid = tid_in_ns(address, settings.pid_ns);
	/* A launched command is taken in at its execve. */
	if (tid == totals.command)
		return 0;
	root = find_root(tid, ROOT_PROCESS | ROOT_THREAD);
	if (root & ROOT_PROCESS) {
		/* -p with any thread's id means its process. */
		__u32 pid = pid_in_ns(address, settings.pid_ns);

		bpf_map_update_elem(&attach_roots, &pid, &root, BPF_ANY);
	} else if (root) {
		__u32 key = task->tgid | HAS_CHOSEN_THREAD;

		bpf_map_update_elem(&attach_roots, &key, &root, BPF_ANY);
	}
	bpf_loop(MAX_ANCESTORS, check_ancestor, &walk, 0);
	if (!(settings.everyone ? may_be_target(address) : walk.chosen || root) || !(state = create_state(address)))
		return 0;
	if (settings.everyone || walk.chosen)
		state->follow = settings.follow;
	if (state->mode != TASK_NEW || !start_task(state, address, 0))
		return 0;
	COUNT(adopted);
	/* It may have passed the exit tracepoint just before it had a state. */
	if (task->flags & PF_EXITING && stop_task(state))
		count_task_gone();
	return 0;
}

static long next_other_step(__u32 index __attribute__((unused)), struct run *run)
{
	struct task_struct *other = run->other;

	return !other || run_step(run->state, other);
}

/* Shows what a target was running and is blocked in, at attach; and at the end, if it still is. */
SEC("iter.s/task")
int snapshot_targets(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct snapshot_buffers *scratch;
	struct task_state *own, *state;
	const struct plan *plan;
	struct pt_regs *regs;
	struct run run;
	__u32 zero = 0;
	bool compat, at_end;

	if (!is_user_task(task) || !(own = traced_state(task)))
		return 0;
	at_end = totals.sweep_before == LAST_SWEEP;
	if (at_end && (!own->blocked_since || own->call.head.seq))
		return 0;
	if (!(scratch = bpf_map_lookup_elem(&snapshot_scratch, &zero)))
		return 0;
	if (!at_end && task->pid == task->tgid) {
		fill_head(&scratch->exec.record.head, RECORD_EXEC, own, task);
		scratch->exec.record.head.flags = FLAG_SNAPSHOT;
		send_exec(&scratch->exec, 0, task, task);
	}

	state = &scratch->state;
	fill_head(&state->call.head, RECORD_PENDING, own, task);
	regs = (struct pt_regs *)bpf_task_pt_regs(task);
	compat = in_compat_call(task);
	plan = find_plan(compat, call_number(regs));
	if (own->in_call || task->__state == TASK_RUNNING || !inside_call(regs) || !plan ||
	    !(plan->flags & PLAN_SELECTED) || !on_chosen_cpu(own->task))
		return 0;
	if (!at_end)
		own->blocked_since = totals.tracing;
	state->task = own->task;
	state->inner = own->inner;
	state->broken = false;
	forget_fds(state);
	begin_call(state, regs, compat, call_number(regs), FLAG_NO_ENTRY | FLAG_SNAPSHOT);
	state->call.entry_time = at_end ? own->blocked_since : 0;
	start_run(state, plan->entry, 0, 0);
	run = (struct run){ .state = state, .other = task };
	bpf_loop(MAX_RUN, next_other_step, &run, 0);

	/* If the task has moved on meanwhile, what was read may belong to another call. */
	if (own->in_call || own->call.head.seq != state->call.head.seq || !inside_call(regs) ||
	    call_number(regs) != state->call.nr)
		return 0;
	if (state->broken || !send_staged(state, RECORD_PENDING))
		COUNT(lost_events);
	return 0;
}

/* Shows calls that were seen to enter and have not returned. The last sweep also collects the tallies. */
SEC("iter/task")
int sweep_calls(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct snapshot_buffers *scratch;
	struct task_state *own, *copy;
	__u32 zero = 0, seq;

	if (!task || !(own = find_state(task)))
		return 0;
	if (totals.sweep_before == LAST_SWEEP) {
		/* For a result of 1, the kernel comes to this task again. */
		if (!collect_tallies(own, (void *)ctx))
			return 1;
		report_if_stopped(own, task);
	}
	seq = *(volatile __u32 *)&own->call.head.seq;
	barrier();
	if (!own->in_call || own->call.entry_time > totals.sweep_before)
		return 0;
	if (own->shown && totals.sweep_before != LAST_SWEEP)
		return 0;
	if (!(scratch = bpf_map_lookup_elem(&snapshot_scratch, &zero)))
		return 0;
	copy = &scratch->state;
	bpf_probe_read_kernel(copy, sizeof(*copy), own);
	/* The task does not wait for us; the copy is whole only if it is still in the same call. */
	if (!own->in_call || own->call.head.seq != seq)
		return 0;
	own->shown = true;
	fill_head(&copy->call.head, RECORD_PENDING, copy, task);
	if (copy->broken || !send_staged(copy, RECORD_PENDING))
		COUNT(lost_events);
	return 0;
}
