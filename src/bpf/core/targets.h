/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Taking tasks into pids_to_trace. */
#pragma once

#include "../ids.h"
#include "../ring.h"
#include "../scope.h"

/* By id in rtrace's namespace. Wins over every way of choosing targets. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u32);
} pids_filtered SEC(".maps");

static __always_inline __u32 filter_of(__u32 id)
{
	__u32 *filter = bpf_map_lookup_elem(&pids_filtered, &id);

	return filter ? *filter : 0;
}

/*
 * From Linux 6.14 a probe needs a stack for return addresses in the task. A fork gives none if it spans
 * the attaching or finds no memory, and the kernel then skips the task's probes without counting.
 * The probes are attached before any task is taken in, so every other task has its stack by now.
 */
static __always_inline bool evades_probes(__u64 task)
{
	return settings.needs_return_stack && bpf_core_field_exists(struct task_struct, ret_stack) &&
	       !PEEK(task_struct, task, ret_stack);
}

/*
 * Moves a new state to TASK_TRACED or TASK_MUTED, and announces the task. False if another program
 * got there first. `parent` is the task that made it, or 0 if it was found running.
 */
GLOBAL int start_task(struct task_state *state, __u64 task, __u64 parent)
{
	struct task_record record = {};

	if (!state)
		return false;
	state->task = task;
	read_ids(state);
	state->filter |= filter_of(state->call.head.pid) | filter_of(state->call.head.tid);
	if (__sync_val_compare_and_swap(&state->mode, TASK_NEW, state->filter ? TASK_MUTED : TASK_TRACED))
		return false;
	if (state->filter)
		return true;
	COUNT(live_tasks);
	if (evades_probes(task))
		COUNT(lost_tasks);

	record.head.kind = RECORD_TASK;
	record.head.flags = parent ? 0 : FLAG_SNAPSHOT;
	record.head.pid = state->call.head.pid;
	record.head.tid = state->call.head.tid;
	record.head.time = bpf_ktime_get_ns();
	bpf_probe_read_kernel(record.head.comm, sizeof(record.head.comm),
			      (void *)FIELD_AT(task_struct, task, comm));
	record.inner = state->inner;
	parent = parent ?: PEEK(task_struct, task, real_parent);
	record.parent_pid = pid_in_ns(parent, settings.pid_ns);
	record.parent_tid = tid_in_ns(parent, settings.pid_ns);
	send_event(&record.head, sizeof(record), false);
	return true;
}

/* Returns whether this ended a traced task; only one of two racing callers is told so. */
static __always_inline bool stop_task(struct task_state *state)
{
	return __sync_lock_test_and_set(&state->mode, TASK_GONE) == TASK_TRACED;
}

static __always_inline void count_task_gone(void)
{
	__sync_fetch_and_add(&totals.live_tasks, -1);
}

/* A value to start from, since one this large does not fit on the stack. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct task_state);
} blank_state SEC(".maps");

/* Gives the task a state unless it has one, or counts it as lost. */
GLOBAL int add_state(__u64 task)
{
	struct task_state *blank;
	__u32 zero = 0;

	if (!(blank = bpf_map_lookup_elem(&blank_state, &zero)) || find_state((void *)task))
		return 0;
	/* The update also fails when another CPU wins the race to make it. */
	if (!bpf_map_update_elem(&pids_to_trace, &task, blank, BPF_NOEXIST) || find_state((void *)task))
		return 0;
	totals.reserve_used = true;
	if (bpf_map_update_elem(&reserve_states, &task, blank, BPF_NOEXIST) && !find_state((void *)task))
		COUNT(lost_tasks);
	return 0;
}

static __always_inline struct task_state *create_state(__u64 task)
{
	add_state(task);
	return find_state((void *)task);
}

static __always_inline void delete_state(struct task_struct *task)
{
	if (bpf_map_delete_elem(&pids_to_trace, &task))
		bpf_map_delete_elem(&reserve_states, &task);
}

/* The workers of io_uring are threads of a process, but make no calls. */
static __always_inline bool is_user_task(struct task_struct *task)
{
	return task && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING));
}

/* Takes in a launched command at its execve and, under -a, -u and -G, any task that is in scope. */
GLOBAL int take_current_task(bool at_exec)
{
	__u64 task = bpf_get_current_task();
	struct task_state *state;
	bool is_command;
	__u32 tid;

	if (!(totals.command || (settings.everyone && may_be_target(task))))
		return false;
	if (!(tid = tid_in_ns(task, settings.pid_ns)))
		return false;
	is_command = tid == totals.command;
	if (!(is_command ? at_exec : settings.everyone && may_be_target(task)) || !(state = create_state(task)))
		return false;
	if (is_command)
		totals.command = 0;
	state->launching = is_command;
	state->exec_id = PEEK(task_struct, task, self_exec_id);
	state->follow = settings.follow;
	start_task(state, task, 0);
	return true;
}

static __always_inline struct task_state *current_state(struct task_struct *task, bool at_exec)
{
	struct task_state *state = find_state(task);

	if (state || !(at_exec || settings.everyone) || !take_current_task(at_exec))
		return state;
	return find_state(task);
}
