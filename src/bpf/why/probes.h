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
/* The bit of `softirq_disable_cnt` that is set while a softirq is served. */
#define SOFTIRQ_OFFSET 0x100

struct call_log {
	__u64 stack_low, stack_high;
	__u64 entry_time; /* of the call that this log is of */
	__u64 switches;   /* how often the task had been switched out when a probe last ran */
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

static __always_inline struct call_log *current_log(void)
{
	__u64 task = bpf_get_current_task();

	return bpf_map_lookup_elem(&probes_logs, &task);
}

static __always_inline __u64 count_switches(void)
{
	struct task_struct___why *task = current_task();

	return task->nvcsw + task->nivcsw;
}

/* A log outlives its call if the kernel skips the program that would delete it. */
static __always_inline bool is_of_open_call(const struct call_log *log, const struct task_state *state)
{
	return state && state->in_call && log->entry_time == state->call.entry_time;
}

/* At a syscall's entry point: the log to go on with, given the one that the task has, if any. */
static __always_inline struct call_log *start_log(struct call_log *log)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = traced_state(task);
	__u64 key = bpf_get_current_task();
	__u32 zero = 0;

	if (!state || !state->in_call)
		return NULL;
	/* One entry point may call another. */
	if (log && log->depth && is_of_open_call(log, state))
		return log;
	log = bpf_map_lookup_elem(&probes_empty_log, &zero);
	if (!log || bpf_map_update_elem(&probes_logs, &key, log, BPF_ANY))
		return NULL;
	log = current_log();
	if (log) {
		log->entry_time = state->call.entry_time;
		log->switches = count_switches();
		log->stack_low = (__u64)current_task()->stack;
		log->stack_high = bpf_task_pt_regs(task);
	}
	return log;
}

/*
 * Interrupts and softirqs borrow the task, but run on a stack of their own, except for the softirqs of
 * a real-time kernel. `stack` is an address on the stack that the probe runs on.
 */
static __always_inline bool in_task(const struct call_log *log, __u64 stack)
{
	if (is_real_time_kernel() && current_task()->softirq_disable_cnt & SOFTIRQ_OFFSET)
		return false;
	return stack >= log->stack_low && stack < log->stack_high;
}

/*
 * While a task is preempted in a bpf() call on a map, the kernel skips every kprobe on that CPU. That
 * lasts for whole time slices of other tasks, so a slice in which any probe ran has missed none.
 */
static __always_inline void note_time_slice(struct call_log *log)
{
	__u64 switches = count_switches();

	if (switches - log->switches > 1)
		log->record.flags |= WHY_UNWATCHED_SLICE;
	log->switches = switches;
}

static __always_inline int log_entry(void *ctx, __u64 stack)
{
	__u64 cookie = bpf_get_attach_cookie(ctx), depth, index;
	struct call_log *log = current_log();

	if (cookie & COOKIE_ENTRY_POINT)
		log = start_log(log);
	if (!log || !in_task(log, stack))
		return 0;
	note_time_slice(log);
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

static __always_inline int log_return(void *ctx, __u64 stack, __u64 value)
{
	__u64 cookie = bpf_get_attach_cookie(ctx), depth, index;
	struct call_log *log = current_log();

	if (!log || !log->depth || !in_task(log, stack))
		return 0;
	note_time_slice(log);
	depth = log->depth;
	if (depth > MAX_DEPTH) {
		log->depth--;
		return 0;
	}
	for (int missed = 0;; missed++) {
		if (missed > MAX_MISSED_RETURNS || !depth--) {
			log->record.flags |= WHY_ENTRY_SKIPPED;
			return 0;
		}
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

SEC("kprobe.multi")
int multi_entry(struct pt_regs *regs)
{
	return log_entry(regs, probed_stack(regs));
}

SEC("kretprobe.multi")
int multi_return(struct pt_regs *regs)
{
	return log_return(regs, probed_stack(regs), result_register(regs));
}

SEC("kprobe")
int kprobe_entry(struct pt_regs *regs)
{
	return log_entry(regs, probed_stack(regs));
}

SEC("kretprobe")
int kprobe_return(struct pt_regs *regs)
{
	return log_return(regs, probed_stack(regs), result_register(regs));
}

/*
 * These two are never attached where they say: the loader copies their instructions for each
 * function. So all that they call must be inlined.
 */
SEC("fentry/vfs_read")
int fentry_entry(void *ctx)
{
	return log_entry(ctx, (__u64)ctx);
}

SEC("fexit/vfs_read")
int fentry_return(void *ctx)
{
	__u64 value = 0;

	bpf_get_func_ret(ctx, &value);
	return log_return(ctx, (__u64)ctx, value);
}

static __always_inline void probes_exit(void *ctx __attribute__((unused)), struct pt_regs *regs,
					long ret)
{
	struct failure_record bare = { .flags = WHY_NO_LOG };
	struct call_log *log = current_log();
	__u64 task = bpf_get_current_task(), count;
	struct task_state *state;

	if (log && is_of_open_call(log, traced_state(bpf_get_current_task_btf()))) {
		/* An empty stack keeps what the helpers below call out of the log. */
		log->stack_high = log->stack_low;
		state = wanted_failure(regs, ret, &log->record);
		count = log->record.count;
		if (state && count <= MAX_LOGGED_CALLS)
			send_failure(state, &log->record,
				     sizeof(log->record) + count * sizeof(log->calls[0]));
	} else if ((state = wanted_failure(regs, ret, &bare))) {
		send_failure(state, &bare, sizeof(bare));
	}
	if (log)
		bpf_map_delete_elem(&probes_logs, &task);
}

SYSCALL_PROGRAM(sys_exit, probes_exit)
