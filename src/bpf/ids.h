/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Task ids across PID namespaces, which are known by their inode numbers. */
#pragma once

#include "peek.h"

#define MAX_PID_NS_LEVEL 32
#define UPID_SIZE 16

static __always_inline __u64 upid_at(__u64 pid, __u64 level)
{
	return FIELD_AT(pid, pid, numbers) + level * UPID_SIZE;
}

static __always_inline __u64 innermost_upid(__u64 task)
{
	__u64 pid = PEEK(task_struct, task, thread_pid);

	return upid_at(pid, PEEK(pid, pid, level));
}

static __always_inline __u32 ns_of_upid(__u64 upid)
{
	return PEEK(pid_namespace, PEEK(upid, upid, ns), ns.inum);
}

/* 0 if the task is not visible in that namespace. */
GLOBAL int tid_in_ns(__u64 task, __u32 ns)
{
	__u64 pid = PEEK(task_struct, task, thread_pid);
	__u64 upid = upid_at(pid, 0), last = upid_at(pid, PEEK(pid, pid, level));

	for (int level = 0; level <= MAX_PID_NS_LEVEL && upid <= last; level++, upid += UPID_SIZE)
		if (ns_of_upid(upid) == ns)
			return PEEK(upid, upid, nr);
	return 0;
}

static __always_inline __u32 pid_in_ns(__u64 task, __u32 ns)
{
	return tid_in_ns(PEEK(task_struct, task, group_leader), ns);
}

static __always_inline void read_ids(struct task_state *state)
{
	__u64 task = state->task, upid = innermost_upid(task);

	state->call.head.pid = pid_in_ns(task, settings.pid_ns);
	state->call.head.tid = tid_in_ns(task, settings.pid_ns);
	state->inner.pid_ns = ns_of_upid(upid);
	state->inner.tid = PEEK(upid, upid, nr);
	state->inner.pid = PEEK(upid, innermost_upid(PEEK(task_struct, task, group_leader)), nr);
}

static __always_inline __u64 task_of_pid(__u64 pid)
{
	__u64 link = peek_inline(FIELD_AT(pid, pid, tasks));

	return link ? link - bpf_core_field_offset(struct task_struct, pid_links) : 0;
}

/* Walks the radix tree in a namespace's IDR. The caller checks that the struct pid found has this id. */
static __always_inline __u64 search_pid(__u64 namespace, __u32 id)
{
	__u64 entry = PEEK(pid_namespace, namespace, idr.idr_rt.xa_head);

	/* Ids have 22 bits and a node takes 6. A node's pointer is tagged with 2. */
	for (int depth = 0; depth < 4 && (entry & 3) == 2; depth++) {
		__u64 node = entry - 2;
		__u64 slot = id >> (PEEK(xa_node, node, shift) & 31) & 63;

		entry = peek(FIELD_AT(xa_node, node, slots) + slot * 8);
	}
	return entry;
}

/* The task that this one knows as `id`, or 0. */
static __always_inline __u64 search_task(struct task_state *state, __u32 id)
{
	__u64 own = PEEK(task_struct, state->task, thread_pid), level = PEEK(pid, own, level);
	__u64 entry = search_pid(PEEK(upid, upid_at(own, level), ns), id);

	state->named_pid = entry;
	state->named_upid = upid_at(entry, level);
	return PEEK(upid, state->named_upid, nr) == id ? task_of_pid(entry) : 0;
}

/*
 * A task often names the same id again. The pid that it found may have been freed since, or used
 * for another id, so it counts only if it has this id in this namespace and its task points back.
 */
static __always_inline __u64 last_named_task(const struct task_state *state, __u32 id)
{
	__u64 pid = state->named_pid, upid = state->named_upid, task;

	if (pid && PEEK_INLINE(upid, upid, nr) == id &&
	    PEEK_INLINE(pid_namespace, PEEK_INLINE(upid, upid, ns), ns.inum) == state->inner.pid_ns &&
	    PEEK_INLINE(pid, pid, level) == (upid - upid_at(pid, 0)) / UPID_SIZE && (task = task_of_pid(pid)) &&
	    PEEK_INLINE(task_struct, task, thread_pid) == pid)
		return task;
	return 0;
}
