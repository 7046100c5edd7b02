/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A ring for each CPU, for short calls. Only the program at syscall exit may write here: the kernel
 * never runs it twice at once on a CPU, so it needs no lock and no helper.
 */
#pragma once

#include "../shared.h"

#define COPY_WORDS 8

/* The loader makes this, with an entry for each CPU and room for the records. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct cpu_ring));
} cpu_rings SEC(".maps");

enum placement { PLACED, NOT_PLACED, WAKE_READER };

/* The reader must find the record once it sees the position. */
static __always_inline void publish(struct cpu_ring *to, __u64 position)
{
#ifdef __TARGET_ARCH_x86
	barrier();
	*(volatile __u64 *)&to->produced = position;
#else
	__sync_lock_test_and_set(&to->produced, position);
#endif
}

/* Unless it is PLACED, the record has to go to the shared ring, which alone can wake the reader. */
static __always_inline enum placement place_on_cpu(struct task_state *state)
{
	__u64 size = sizeof(state->call) + state->used, position, *words;
	const __u64 *record = (const __u64 *)&state->call;
	struct cpu_ring *to;
	__u32 cpu;

	/* The reader orders the rings by time, and the parts of a call may be stamped after its end. */
	if (!settings.cpu_ring_size || size > MAX_SHORT_CALL || state->call.parts)
		return NOT_PLACED;
	cpu = bpf_get_smp_processor_id();
	if (!(to = bpf_map_lookup_elem(&cpu_rings, &cpu)))
		return NOT_PLACED;
	position = to->produced;
	if (position + MAX_SHORT_CALL - *(volatile __u64 *)&to->consumed > settings.cpu_ring_size)
		return NOT_PLACED;
	if (position - to->last_wake >= settings.cpu_ring_size / 2) {
		to->last_wake = position;
		return WAKE_READER;
	}
	state->call.head.size = size;
	state->call.head.kind = RECORD_CALL;
	state->call.head.lost_calls = totals.lost_calls;
	/* A record does not wrap. It runs on into the room that follows the ring. */
	words = (__u64 *)((__u8 *)(to + 1) + (position & (settings.cpu_ring_size - 1)));
#pragma nounroll
	for (__u64 done = 0; done < MAX_SHORT_CALL / 8; done += COPY_WORDS) {
		for (int i = 0; i < COPY_WORDS; i++)
			((volatile __u64 *)words)[done + i] = record[done + i];
		if ((done + COPY_WORDS) * 8 >= size)
			break;
	}
	publish(to, position + size);
	return PLACED;
}
