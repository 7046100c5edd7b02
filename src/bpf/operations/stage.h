/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Where the record of an operation is built: never in the task's stage, which an open call holds. */
#pragma once

#include "../core/stage.h"
#include "records.h"

#define MAX_PENDING (64 * 1024)

/* One for each program, since any of them can interrupt another. */
enum lane { LANE_SUBMIT, LANE_REFUSE, LANE_COMPLETE, LANE_OVERFLOW, LANE_CONNECT, LANE_SPARE_CONNECT, LANES };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, LANES);
	__type(key, __u32);
	__type(value, struct task_state);
} operation_stages SEC(".maps");

/* Starts a record. Its arguments go into the state that this returns, as a call's would. */
static __always_inline struct task_state *open_record(__u32 lane, const struct pending_operation *of,
						      const struct operation_description *description)
{
	struct task_state *state = bpf_map_lookup_elem(&operation_stages, &lane);
	struct augmented_arg *arg;

	if (!state)
		return NULL;
	state->call.head.flags = FLAG_OPERATION;
	state->call.head.pid = of->pid;
	state->call.head.tid = of->tid;
	state->call.head.seq = of->serial;
	state->call.parts = state->spent = state->copied = 0;
	state->broken = state->faulted = state->on_netlink = false;
	state->phase = 0;
	arg = (struct augmented_arg *)state->stage;
	*arg = (struct augmented_arg){ (__u64)SOURCE_OPERATION << SOURCE_BITS, sizeof(*description), 0 };
	__builtin_memcpy(arg->payload, description, sizeof(*description));
	state->used = sizeof(*arg) + sizeof(*description);
	return state;
}

/* An operation whose record does not fit counts as lost. */
GLOBAL int send_operation(struct task_state *state, __u32 kind)
{
	if (!state)
		return false;
	if (settings.names_cgroups && kind == RECORD_SUBMIT)
		add_cgroup(state);
	state->call.head.time = bpf_ktime_get_ns();
	/* A request starts now, and a connect with its call. */
	state->call.entry_time = state->call.entry_time ?: state->call.head.time;
	if (!state->broken && send_staged(state, kind))
		return true;
	COUNT(lost_operations);
	return false;
}

/* Also starts the trace's clock, if nothing else has. */
static __always_inline __u32 next_serial(void)
{
	if (!totals.first_entry)
		__sync_val_compare_and_swap(&totals.first_entry, 0, bpf_ktime_get_ns());
	return __sync_fetch_and_add(&totals.operations, 1);
}
