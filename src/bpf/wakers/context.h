/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * On whose behalf this CPU is running. Interrupts and softirqs borrow whichever task is current, so
 * that task may have nothing to do with it.
 */
#pragma once

#include "../ids.h"
#include "kernel.h"

const volatile struct waker_settings per_cpu SEC(".rodata.per_cpu") = {};

/* Softirqs do not nest, so a CPU has one of these. */
struct softirq {
	__u64 task; /* the one that it borrows; a real-time kernel can preempt that for another softirq */
	__u64 vector;
	__u64 packet; /* the one that is being received, if `sender` sent it; else 0 */
	struct waker_description sender;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct softirq);
} softirqs SEC(".maps");

static __always_inline struct softirq *last_softirq(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&softirqs, &zero);
}

/* This leads to the other per-CPU variables. libbpf would need KALLSYMS_ALL to find them. */
static __always_inline __u64 run_queue(__u64 current)
{
	return PEEK_INLINE(cfs_rq, PEEK_INLINE(task_struct___wakers, current, se.cfs_rq), rq);
}

static __always_inline __u32 preempt_count(__u64 current __attribute__((unused)),
					   __u64 queue __attribute__((unused)))
{
#ifdef __TARGET_ARCH_arm64
	return PEEK_INLINE(task_struct___wakers, current, thread_info.preempt_count);
#else
	__u64 address = queue + per_cpu.preempt_count;

	if (bpf_core_field_exists(struct pcpu_hot, preempt_count))
		address = FIELD_AT(pcpu_hot, address, preempt_count);
	return peek_inline(address);
#endif
}

/* The first half of a CPU's clock bases hold the timers that run in a hard interrupt. */
static __always_inline bool runs_hard_timer(__u64 queue)
{
	__u64 base = FIELD_AT(hrtimer_cpu_base, queue + per_cpu.hrtimer_bases, clock_base);

	for (int i = 0; i < HARD_CLOCK_BASES; i++, base += bpf_core_type_size(struct hrtimer_clock_base))
		if (PEEK(hrtimer_clock_base, base, running))
			return true;
	return false;
}

/* A real-time kernel keeps this count in the task. */
static __always_inline bool serves_softirq(__u64 current, __u32 count)
{
	if (bpf_core_field_exists(struct task_struct___wakers, softirq_disable_cnt))
		count = PEEK(task_struct___wakers, current, softirq_disable_cnt);
	return count & SOFTIRQ_OFFSET;
}

static __always_inline void describe_softirq(struct waker_description *waker, __u64 current)
{
	struct softirq *softirq = last_softirq();

	waker->kind = WAKER_INTERRUPT;
	if (!softirq || softirq->task != current)
		return;
	if (softirq->vector == NET_RX_SOFTIRQ && softirq->packet)
		*waker = softirq->sender;
	else if (softirq->vector == NET_RX_SOFTIRQ || softirq->vector == NET_TX_SOFTIRQ)
		waker->kind = WAKER_NETWORK;
	else if (softirq->vector == TIMER_SOFTIRQ || softirq->vector == HRTIMER_SOFTIRQ)
		waker->kind = WAKER_TIMER;
	else if (softirq->vector == BLOCK_SOFTIRQ)
		waker->kind = WAKER_BLOCK;
}

/*
 * A call leaves some work for its way out, as close does with the last use of a file, and that is
 * still its doing. What follows a call that a signal broke off is the signal's.
 */
static __always_inline bool works_for_call(struct pt_regs *regs)
{
	__s64 ret = (__s32)result_register(regs);

	return inside_call(regs) || (ret != -EINTR && (ret > -ERESTARTSYS || ret < -ERESTART_RESTARTBLOCK));
}

static __always_inline void describe_current_task(struct waker_description *waker)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	__u64 address = bpf_get_current_task();

	/* The idle task only finishes what interrupts left to it. */
	if (!task->pid) {
		waker->kind = WAKER_INTERRUPT;
		return;
	}
	waker->tid = tid_in_ns(address, settings.pid_ns);
	waker->pid = task->pid == task->tgid ? waker->tid : pid_in_ns(address, settings.pid_ns);
	bpf_get_current_comm(waker->comm, sizeof(waker->comm));
	waker->nr = -1;
	if (task->flags & PF_KTHREAD) {
		waker->kind = WAKER_KERNEL_THREAD;
		return;
	}
	waker->kind = task->flags & PF_EXITING ? WAKER_EXITING_TASK : WAKER_TASK;
	waker->abi = call_abi(in_compat_call(task));
	/* The kernel's workers in a process have the registers of the call that made them. */
	if (!(task->flags & (PF_IO_WORKER | PF_USER_WORKER)) && works_for_call(regs))
		waker->nr = call_number(regs);
}

/* The kind is 0 if it cannot be told. */
GLOBAL int describe_context(struct waker_description *waker)
{
	__u64 current = bpf_get_current_task(), queue = run_queue(current);
	__u32 count = preempt_count(current, queue);

	if (!waker)
		return 0;
	__builtin_memset(waker, 0, sizeof(*waker));
	if (!queue)
		return 0;
	if (count & per_cpu.hardirq_bits)
		waker->kind = runs_hard_timer(queue) ? WAKER_TIMER : WAKER_INTERRUPT;
	else if (serves_softirq(current, count))
		describe_softirq(waker, current);
	else
		describe_current_task(waker);
	return 0;
}

SEC("tp_btf/softirq_entry")
int on_softirq(__u64 *ctx)
{
	struct softirq *softirq = last_softirq();

	if (softirq) {
		softirq->task = bpf_get_current_task();
		softirq->vector = (__u32)ctx[0];
		softirq->packet = 0;
	}
	return 0;
}
