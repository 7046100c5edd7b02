/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The Intel PT engine. A CPU's trace holds every task that ran there, so this numbers the CPU's
 * time slices and remembers which were a traced task's.
 */
#pragma once

#include "trigger.h"

#define BPF_F_CURRENT_CPU 0xffffffffULL

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} pt_samplers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} pt_slice_number SEC(".maps");

/* By task. Not task storage, which would allocate under the scheduler's lock. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct past_slices);
} pt_slices SEC(".maps");

SEC("tp_btf/sched_switch")
int pt_switch(void *ctx __attribute__((unused)))
{
	struct task_state *state = traced_state(bpf_get_current_task_btf());
	__u64 task = bpf_get_current_task(), slot;
	struct past_slices *past, none = {};
	__u32 zero = 0, *number, ended;

	number = bpf_map_lookup_elem(&pt_slice_number, &zero);
	if (!number)
		return 0;
	ended = (*number)++;
	if (!state || !state->in_call)
		return 0;
	bpf_map_update_elem(&pt_slices, &task, &none, BPF_NOEXIST);
	past = bpf_map_lookup_elem(&pt_slices, &task);
	if (!past)
		return 0;
	slot = past->count++ % MAX_SLICES;
	barrier_var(slot);
	if (slot < MAX_SLICES)
		past->latest[slot] = (struct slice){ bpf_get_smp_processor_id(), ended };
	return 0;
}

static __always_inline void pt_exit(void *ctx, struct pt_regs *regs, long ret)
{
	struct {
		struct failure_record record; /* its count is the number of the current slice */
		struct past_slices past;
	} out = {};
	struct task_state *state = wanted_failure(regs, ret, &out.record);
	__u64 task = bpf_get_current_task();
	struct past_slices *past;
	__u32 zero = 0;
	volatile __u32 *number = bpf_map_lookup_elem(&pt_slice_number, &zero);

	if (!number)
		return;
	out.record.count = *number;
	/* Early, since whatever runs here pushes the call out of the window. */
	if (state)
		bpf_perf_event_output(ctx, &pt_samplers, BPF_F_CURRENT_CPU, &out.record.occurrence,
				      sizeof(out.record.occurrence));
	past = bpf_map_lookup_elem(&pt_slices, &task);
	if (past) {
		out.past = *past;
		past->count = 0;
	}
	if (!state)
		return;
	/* Slices are counted back from the snapshot, so it must be known which slice that was in. */
	if (out.record.count != *number)
		out.record.flags |= WHY_PREEMPTED;
	send_failure(state, &out.record, sizeof(out));
}

SYSCALL_PROGRAM(sys_exit, pt_exit)
