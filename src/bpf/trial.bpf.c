/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Finds out whether a tracepoint's program can be preempted. preemption.rs runs it. */

#include "kernel.h"

/* A count and not a time, since an emulator can stall for longer than any time. */
#define SPINS 2000

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The name of the thread that makes the trial. Its id would depend on the PID namespace. */
const volatile __u64 trial_thread[2] SEC(".rodata.trial") = {};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} bell SEC(".maps");

static long spin(__u32 index __attribute__((unused)), void *context __attribute__((unused)))
{
	return !bpf_ktime_get_ns();
}

/* Wakes a thread of higher priority on this CPU, and gives the kernel time to switch to it. */
SEC("raw_tp/sched_process_wait")
int invite_preemption(void *ctx __attribute__((unused)))
{
	__u64 name[2];

	if (bpf_get_current_comm(name, sizeof(name)) || name[0] != trial_thread[0] || name[1] != trial_thread[1])
		return 0;
	bpf_ringbuf_output(&bell, name, sizeof(name), BPF_RB_FORCE_WAKEUP);
	bpf_loop(SPINS, spin, NULL, 0);
	return 0;
}
