/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The probes engine: logs the kernel functions of each selected call, and sends a failure's log. */
#pragma once

#include "trigger.h"

#define MAX_LOGS 1024
#define MAX_LOGGED_CALLS 1024
/* Past this many, a function that succeeds is forgotten, with all that it called. */
#define THIN_FROM 896
#define MAX_DEPTH 64
/* How many returns in a row the kernel may skip, as it does when it runs out of return hooks. */
#define MAX_MISSED_RETURNS 4

/* A probe's cookie is its function's number, and this bit if a syscall starts there. */
#define COOKIE_ENTRY_POINT 0x10000

struct logged_call {
	__u64 value;
	__u32 function;
	__u16 depth;
	__u16 returned;
};

struct call_log {
	__u64 stack_low, stack_high;
	volatile __u64 frame; /* a pointer that is stored here comes back as a plain address */
	__u32 depth;
	__u32 reserved;
	struct {
		__u16 function, call;
	} open[MAX_DEPTH];
	struct failure_record record;
	struct logged_call calls[MAX_LOGGED_CALLS];
};

/* By task, for as long as its call lasts. Too large for task storage. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_LOGS);
	__type(key, __u64);
	__type(value, struct call_log);
} probes_logs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_log);
} probes_empty_log SEC(".maps");

struct task_struct___stack {
	void *stack;
} __attribute__((preserve_access_index));

static __always_inline struct call_log *current_log(void)
{
	__u64 task = bpf_get_current_task();

	return bpf_map_lookup_elem(&probes_logs, &task);
}

static __always_inline struct call_log *start_log(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = traced_state(task);
	__u64 key = bpf_get_current_task();
	struct call_log *log;
	__u32 zero = 0;

	if (!state || !state->in_call)
		return NULL;
	log = bpf_map_lookup_elem(&probes_empty_log, &zero);
	if (!log || bpf_map_update_elem(&probes_logs, &key, log, BPF_ANY))
		return NULL;
	log = current_log();
	if (log) {
		log->stack_low = (__u64)((struct task_struct___stack *)task)->stack;
		log->stack_high = bpf_task_pt_regs(task);
	}
	return log;
}

/* Interrupts and softirqs borrow the task, but run on a stack of their own. */
static __always_inline bool in_task(struct call_log *log, __u64 frame)
{
	log->frame = frame;
	return log->frame - log->stack_low < log->stack_high - log->stack_low;
}

static __always_inline int log_entry(__u64 cookie, __u64 frame)
{
	struct call_log *log = current_log();
	__u64 depth, index;

	if (!log && cookie & COOKIE_ENTRY_POINT)
		log = start_log();
	if (!log || !in_task(log, frame))
		return 0;
	depth = log->depth++;
	index = log->record.count;
	if (depth < MAX_DEPTH) {
		log->open[depth].function = cookie;
		log->open[depth].call = index;
	}
	if (depth >= MAX_DEPTH || index >= MAX_LOGGED_CALLS) {
		log->record.flags |= WHY_OVERFLOWED;
		return 0;
	}
	log->calls[index] = (struct logged_call){ .function = (__u16)cookie, .depth = depth };
	log->record.count = index + 1;
	return 0;
}

static __always_inline int log_return(__u64 cookie, __u64 frame, __u64 value)
{
	struct call_log *log = current_log();
	__u64 depth, index;

	if (!log || !in_task(log, frame))
		return 0;
	depth = log->depth;
	if (depth > MAX_DEPTH) {
		log->depth--;
		return 0;
	}
	for (int missed = 0;; missed++) {
		if (missed > MAX_MISSED_RETURNS || !depth--)
			return 0;
		barrier_var(depth);
		if (log->open[depth % MAX_DEPTH].function == (__u16)cookie)
			break;
	}
	log->depth = depth;
	index = log->open[depth % MAX_DEPTH].call;
	if (index >= MAX_LOGGED_CALLS)
		return 0;
	log->calls[index].value = value;
	log->calls[index].returned = true;
	if (log->record.count > THIN_FROM && !is_error((__s32)value)) {
		log->record.count = index;
		log->record.flags |= WHY_THINNED;
	}
	return 0;
}

#ifdef __TARGET_ARCH_x86
SEC("kprobe.multi")
int multi_entry(struct pt_regs *regs)
{
	return log_entry(bpf_get_attach_cookie(regs), regs->sp);
}

SEC("kretprobe.multi")
int multi_return(struct pt_regs *regs)
{
	return log_return(bpf_get_attach_cookie(regs), regs->sp, regs->ax);
}
#endif

/*
 * These two are never attached where they say: the loader copies their instructions for each
 * function. So all that they call must be inlined. `ctx` lies in the trampoline's frame.
 */
SEC("fentry/vfs_read")
int fentry_entry(void *ctx)
{
	return log_entry(bpf_get_attach_cookie(ctx), (__u64)ctx);
}

SEC("fexit/vfs_read")
int fentry_return(void *ctx)
{
	__u64 value = 0;

	bpf_get_func_ret(ctx, &value);
	return log_return(bpf_get_attach_cookie(ctx), (__u64)ctx, value);
}

static __always_inline void probes_exit(void *ctx __attribute__((unused)), struct pt_regs *regs,
					long ret)
{
	struct failure_record bare = { .flags = WHY_NO_LOG };
	struct call_log *log = current_log();
	__u64 task = bpf_get_current_task(), count;
	struct task_state *state;

	if (!log) {
		state = wanted_failure(regs, ret, &bare);
		if (state)
			send_failure(state, &bare, sizeof(bare));
		return;
	}
	/* An empty stack keeps what the helpers below call out of the log. */
	log->stack_high = log->stack_low;
	state = wanted_failure(regs, ret, &log->record);
	count = log->record.count;
	if (state && count <= MAX_LOGGED_CALLS)
		send_failure(state, &log->record, sizeof(log->record) + count * sizeof(log->calls[0]));
	bpf_map_delete_elem(&probes_logs, &task);
}

SYSCALL_PROGRAM(sys_exit, probes_exit)
