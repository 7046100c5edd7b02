// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The least that a BPF tracer can do: time each call of one process, and put its registers in a ring. */
#include <linux/bpf.h>
#include <asm/ptrace.h>
#include <bpf/bpf_helpers.h>

#define RING_SIZE (16 << 20)

struct record {
	__u64 is_exit, time, task, value, arguments[6];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_SIZE);
} ring SEC(".maps");

/* The loader knows this layout. */
struct {
	__u32 process;
	__s32 only_number;
} target;

static __always_inline int record(struct pt_regs *regs, __u64 is_exit, __u64 value)
{
	__u64 task = bpf_get_current_pid_tgid();

	if (task >> 32 != target.process || (target.only_number >= 0 && regs->orig_rax != target.only_number))
		return 0;
	struct record *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);

	if (!record)
		return 0;
	*record = (struct record){
		is_exit, bpf_ktime_get_ns(), task, value,
		{ regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
	};
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

SEC("tp_btf/sys_enter")
int on_enter(__u64 *context)
{
	return record((struct pt_regs *)context[0], 0, context[1]);
}

SEC("tp_btf/sys_exit")
int on_exit(__u64 *context)
{
	return record((struct pt_regs *)context[0], 1, context[1]);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
