/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The maps and state that the core shares with its companions, the objects for -k and --why. */
#pragma once

#include "arch.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings SEC(".rodata.settings") = {};

/* Sized to keep struct task_state in an 8 KiB slab object, the most that BPF can allocate. */
#define STAGE_SIZE 7296

struct task_state {
	__u32 mode;
	__u8 follow;
	__u8 filter;
	__u8 in_call;  /* `call` holds a selected call that has entered and not exited */
	__u8 broken;   /* a record of this call was dropped, so the call will count as lost */
	__u8 faulted;  /* a read failed at entry */
	__u8 shown;    /* a sweep has shown this call in progress */
	__u8 skip_exit;
	__u8 phase;    /* SOURCE_AT_EXIT or 0 */
	__u8 skipped;  /* the step flags that this run skips */
	__u8 fresh_fds; /* this call filled slots, which are valid only if it is delivered */
	__u64 task;
	__u64 exit_time; /* set early by a companion, so that all agree on a duration */
	__u64 blocked_since; /* if its first call was found in progress: when tracing began */
	__u32 pc;
	__u32 used;   /* bytes in `stage` */
	__u32 spent;  /* bytes captured by this call */
	__u32 copied; /* progress of a step that takes several chunks */
	__u64 regs[16];
	__u64 fd_marks[FD_SLOTS];
	struct call_record call; /* call.head has the task's ids and the number of its call */
	__u8 stage[STAGE_SIZE];
	struct inner_ids inner;
	__u64 has_fatal_signal;
	__u8 fatal_signal[48];
};

/* Keyed by task, so an exec from a thread or a reused pid cannot confuse it. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_state);
} pids_to_trace SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2 * PLAN_SLOTS);
	__type(key, __u32);
	__type(value, struct plan);
} beauty_map SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct counters);
} counters SEC(".maps");

static __always_inline struct counters *get_counters(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&counters, &zero);
}

#define COUNT(counter)                                            \
	do {                                                      \
		struct counters *totals_ = get_counters();        \
		if (totals_)                                      \
			__sync_fetch_and_add(&totals_->counter, 1); \
	} while (0)

static __always_inline bool tracing(void)
{
	struct counters *totals = get_counters();

	return totals && totals->tracing;
}

static __always_inline struct plan *find_plan(bool compat, __s32 nr)
{
	__u32 slot = (__u32)nr < PLAN_SLOTS ? (__u32)nr : PLAN_SLOTS - 1;

	slot += compat ? PLAN_SLOTS : 0;
	return bpf_map_lookup_elem(&beauty_map, &slot);
}

static __always_inline struct task_state *find_state(struct task_struct *task)
{
	return bpf_task_storage_get(&pids_to_trace, task, NULL, 0);
}

static __always_inline struct task_state *traced_state(struct task_struct *task)
{
	struct task_state *state = find_state(task);

	return state && state->mode == TASK_TRACED ? state : NULL;
}

/*
 * Defines a syscall program for both attachments; the loader keeps one. `body` is a function of
 * (void *ctx, struct pt_regs *, long number or result). A classic program must return 1, or perf
 * would not see the event.
 */
#define SYSCALL_PROGRAM(point, body)                                              \
	SEC("tp_btf/" #point)                                                     \
	int body##_btf(__u64 *ctx)                                                \
	{                                                                         \
		body(ctx, (struct pt_regs *)ctx[0], ctx[1]);                      \
		return 0;                                                         \
	}                                                                         \
	SEC("tracepoint/raw_syscalls/" #point)                                    \
	int body##_classic(__u64 *ctx)                                            \
	{                                                                         \
		long regs = bpf_task_pt_regs(bpf_get_current_task_btf());         \
		body(ctx, (struct pt_regs *)regs, ctx[CLASSIC_VALUE_##point]);    \
		return 1;                                                         \
	}
#define CLASSIC_VALUE_sys_enter 1
#define CLASSIC_VALUE_sys_exit 2
