/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses between the programs for --wakers and Rust. Each type needs a line in twins.bpf.c. */
#pragma once

#include "../kernel.h"

enum waker_kind {
	WAKER_TASK = 1,
	WAKER_EXITING_TASK,
	WAKER_KERNEL_THREAD,
	WAKER_TIMER,
	WAKER_INTERRUPT,
	WAKER_NETWORK,
	WAKER_BLOCK,
};

/* WakerDescription in trace/src/wire/waker.rs says what the members hold. */
struct waker_description {
	__u64 time;
	__u32 pid, tid;
	char comm[16];
	__s32 nr;
	__u16 abi, kind;
	__u32 wakeups, reserved;
};

/* Where the kernel's per-CPU variables are, counted from the CPU's run queue. */
struct waker_settings {
	__s64 preempt_count; /* or the struct pcpu_hot that has it */
	__s64 hrtimer_bases;
	__u64 hardirq_bits; /* of the preempt count */
};
