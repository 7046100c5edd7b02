/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending records. A wake-up per call is what makes tracers slow, so the reader mostly polls. */
#pragma once

#include "shared.h"

#define MAX_RINGS 64

struct ring_map {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} ring SEC(".maps");

/* Used only if there are several. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_RINGS);
	__type(key, __u32);
	__array(values, struct ring_map);
} rings SEC(".maps");

static __always_inline void *this_ring(void)
{
	__u32 index;

	if (settings.ring_count == 1)
		return &ring;
	index = bpf_get_smp_processor_id() % settings.ring_count;
	return bpf_map_lookup_elem(&rings, &index);
}

/* Wake the reader with a record that takes the fill past a multiple of the mark, a power of two. */
static __always_inline __u64 wake_flag(void *to, __u64 size)
{
	__u64 fill = bpf_ringbuf_query(to, BPF_RB_AVAIL_DATA);

	return (fill ^ (fill + size + 8)) >= settings.wake_mark ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

/* Sends `size` bytes, a multiple of 8, from a filled head on. False if the ring is full. */
static __always_inline bool send_record(struct record_head *head, __u64 size, bool urgent)
{
	void *to = this_ring();

	if (!to)
		return false;
	head->size = size;
	head->lost_calls = totals.lost_calls;
	return !bpf_ringbuf_output(to, head, size, urgent ? BPF_RB_FORCE_WAKEUP : wake_flag(to, size));
}

/* For a record that is no call, whose loss cannot be counted in calls. */
static __always_inline bool send_event(struct record_head *head, __u64 size, bool urgent)
{
	if (send_record(head, size, urgent))
		return true;
	COUNT(lost_events);
	return false;
}

static __always_inline void copy_comm(struct record_head *head, struct task_struct *task)
{
	const __u64 *comm = (const __u64 *)task->comm;

	((__u64 *)head->comm)[0] = comm[0];
	((__u64 *)head->comm)[1] = comm[1];
}

static __always_inline void fill_head(struct record_head *head, __u16 kind,
				      const struct task_state *state, struct task_struct *task)
{
	head->kind = kind;
	head->flags = 0;
	head->pid = state->call.head.pid;
	head->tid = state->call.head.tid;
	head->seq = state->call.head.seq;
	head->time = bpf_ktime_get_ns();
	copy_comm(head, task);
}
