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
 * Moves a state from `mode` to TASK_TRACED or TASK_MUTED, and announces the task. False if another
 * program got there first. `parent` is the task that made it, or 0 if it was found running.
 */
GLOBAL int start_task(struct task_state *state, __u32 mode, __u64 task, __u64 parent)
{
	struct task_record record = {};

	if (!state)
		return false;
	state->task = task;
	read_ids(state);
	state->filter |= filter_of(state->call.head.pid) | filter_of(state->call.head.tid);
	if (__sync_val_compare_and_swap(&state->mode, mode, state->filter ? TASK_MUTED : TASK_TRACED) != mode)
		return false;
	if (state->filter)
		return true;
	COUNT(live_tasks);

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
	struct counters *totals = get_counters();

	if (totals)
		__sync_fetch_and_add(&totals->live_tasks, -1);
}

static __always_inline struct task_state *create_state(struct task_struct *task)
{
	struct task_state *state =
		bpf_task_storage_get(&pids_to_trace, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	/* Creation also fails when another CPU wins the race to do it. */
	state = state ?: find_state(task);
	if (!state)
		COUNT(lost_tasks);
	return state;
}

static __always_inline bool visible_in_scope(__u64 task)
{
	return in_scope(task) && tid_in_ns(task, settings.pid_ns);
}

/* The current task's state. Under -a, -u and -G, tasks are taken in as they show up. */
static __always_inline struct task_state *current_state(struct task_struct *task)
{
	struct task_state *state = find_state(task);

	if (state || !settings.everyone || !visible_in_scope(bpf_get_current_task()))
		return state;
	state = create_state(task);
	if (state) {
		state->follow = settings.follow;
		start_task(state, TASK_NEW, bpf_get_current_task(), 0);
	}
	return state;
}
