/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's types and constants that only the programs for --wakers use. */
#pragma once

#include "../kernel.h"

#define TASK_INTERRUPTIBLE 1
#define PF_USER_WORKER 0x4000
/* Set while a softirq runs. Turning softirqs off counts in twos of this. */
#define SOFTIRQ_OFFSET 0x100
#define HARD_CLOCK_BASES 4

#define TIMER_SOFTIRQ 1
#define NET_TX_SOFTIRQ 2
#define NET_RX_SOFTIRQ 3
#define BLOCK_SOFTIRQ 4
#define HRTIMER_SOFTIRQ 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq { void *rq; };
struct thread_info___wakers { __u64 preempt_count; };
struct task_struct___wakers {
	struct thread_info___wakers thread_info;
	struct sched_entity se;
	__u8 on_cpu;
	int softirq_disable_cnt;
};
/* x86 had its preempt count in here from Linux 6.2 to 6.14. */
struct pcpu_hot { int preempt_count; };
struct hrtimer_clock_base { void *running; };
struct hrtimer_cpu_base { struct hrtimer_clock_base clock_base[1]; };
struct sk_buff { void *dev; };

#pragma clang attribute pop
