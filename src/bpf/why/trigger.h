/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Picks the failures to explain. */
#pragma once

#include "../outcome.h"
#include "../ring.h"
#include "records.h"

#define SIGSTOP 19
/* Tasks with a lower `prio` are real-time tasks. */
#define MAX_RT_PRIO 100

struct task_struct___why {
	void *stack;
	int prio;
	int softirq_disable_cnt;
	unsigned long nvcsw, nivcsw;
} __attribute__((preserve_access_index));

static __always_inline struct task_struct___why *current_task(void)
{
	return (struct task_struct___why *)bpf_get_current_task_btf();
}

static __always_inline bool is_real_time_kernel(void)
{
	return bpf_core_field_exists(struct task_struct___why, softirq_disable_cnt);
}

/* From the number of a wanted failure to its flags. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} occurrences SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} failures SEC(".maps");

/* Counts the call that is returning if it is a selected failure. Its task's state if it is wanted. */
static __always_inline struct task_state *wanted_failure(struct pt_regs *regs, long ret,
							 struct failure_record *record)
{
	struct task_state *state = delivered_call(regs, ret);
	__u32 zero = 0, occurrence, *flags;
	__u64 *count, number;

	if (!state)
		return NULL;
	count = bpf_map_lookup_elem(&failures, &zero);
	if (!count)
		return NULL;
	occurrence = number = __sync_fetch_and_add(count, 1) + 1;
	flags = bpf_map_lookup_elem(&occurrences, &occurrence);
	if (!flags || number >> 32)
		return NULL;
	record->occurrence = occurrence;
	record->flags |= *flags;
	record->cpu = bpf_get_smp_processor_id();
	return state;
}

/*
 * The signal is taken on the way out of this syscall, before any further user code runs. But a
 * real-time kernel has a thread of the lowest real-time priority send it, which a target may outrank.
 */
static __always_inline void send_failure(struct task_state *state, struct failure_record *record,
					 __u64 size)
{
	if (record->flags & WHY_STOP && !bpf_send_signal(SIGSTOP))
		record->flags |= WHY_STOPPED;
	if (is_real_time_kernel() && current_task()->prio < MAX_RT_PRIO)
		record->flags |= WHY_STOP_MAY_BE_LATE;
	fill_head(&record->head, RECORD_WHY_FIRST, state, bpf_get_current_task_btf());
	if (!send_record(&record->head, size, true))
		state->broken = true;
}
