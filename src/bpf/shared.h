/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The maps and state that the core shares with its companions, the objects for -k and --why. */
#pragma once

#include "arch.h"
#include "wakers/state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings SEC(".rodata.settings") = {};

/* Sized to keep struct task_state in an 8 KiB slab object. */
#define STAGE_SIZE 7296
#define MAX_TASKS (128 * 1024)
#define RESERVE_TASKS 128

enum {
	TASK_NEW,
	TASK_TRACED,
	TASK_MUTED, /* in pids_filtered; followed only for its children's sake */
	TASK_GONE,
};

struct task_state {
	__u32 mode;
	__u8 follow;
	__u8 filter;
	__u8 in_call;  /* `call` holds a selected call that has entered and not exited */
	__u8 broken;   /* a record of this call was dropped, so the call will count as lost */
	__u8 faulted;  /* a read failed at entry */
	__u8 on_netlink; /* this call has described a netlink socket */
	__u8 shown;    /* a sweep has shown this call in progress */
	__u8 skip_exit;
	__u8 phase;    /* SOURCE_AT_EXIT or 0 */
	__u8 skipped;  /* the step flags that this run skips */
	__u8 fresh_fds; /* this call filled slots, which are valid only if it is delivered */
	__u8 launching; /* the command has yet to exec, so its other calls are rtrace's own */
	__u8 work_left;  /* what the follower has to do for this call: an enum work_left */
	__u16 entry_plan, exit_plan;
	__u64 task;
	__u64 exit_time; /* set early by a companion, so that all agree on a duration */
	__u64 blocked_since; /* if its first call was found in progress: when tracing began */
	__u32 pc;
	__u32 used;   /* bytes in `stage` */
	__u32 spent;  /* bytes captured by this call */
	__u32 copied; /* progress of a step that takes several chunks */
	__u64 regs[16];
	__u64 fd_marks[FD_SLOTS];
	__u64 plain_root; /* identifies the task's root while that is known to be no chroot; else 0 */
	struct call_record call; /* call.head has the task's ids and the number of its call */
	__u8 stage[STAGE_SIZE];
	struct inner_ids inner;
	__u64 has_fatal_signal;
	__u8 fatal_signal[48];
	__u64 named_pid, named_upid; /* where the last id that it named was found; they may dangle */
	__u64 connected_at;  /* the entry time of the last connect that became an operation */
	__u64 has_submitted; /* for stacks: this io_uring_enter has sent the stack of its requests */
	__u64 is_probed;     /* any call that it is in began under the probes */
	__u64 exec_id;       /* the kernel's number for the last exec that is accounted for */
	__u32 entry_switches, entry_system_time; /* see cpu_time.h */
	__u64 sent_time, is_in_last_slice; /* see total_time.h */
	struct wake_state wake;
	__u64 events;        /* numbers its tracepoints and page faults */
	__u64 python_thread; /* for stacks: the task's PyThreadState, as last found */
	__u64 go_thread;     /* for stacks: the outcome of the search for its thread of Go's */
};

/* A hash map adds a header and the key. */
_Static_assert(sizeof(struct task_state) + 64 <= 8192, "a task's state must fit an 8 KiB slab object");

/*
 * Keyed by the task's address, so an exec from a thread or a reused pid cannot confuse it. Task
 * storage would not do: a look-up fails on Linux 6.1 while a preempted task is using any storage,
 * and real-time kernels cannot allocate it where preemption is off.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_TASKS);
	__type(key, __u64);
	__type(value, struct task_state);
} pids_to_trace SEC(".maps");

/*
 * For tasks that pids_to_trace had no memory for. A real-time kernel refills BPF's allocator from a
 * thread, which a target of higher priority keeps from running.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, RESERVE_TASKS);
	__type(key, __u64);
	__type(value, struct task_state);
} reserve_states SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 2 * PLAN_SLOTS + X32_SLOTS);
	__type(key, __u32);
	__type(value, struct plan);
} beauty_map SEC(".maps");

/* A section of its own makes this a map that all objects can share, and that needs no look-up. */
struct counters totals SEC(".data.totals") = {};

#define COUNT(counter) ((void)__sync_fetch_and_add(&totals.counter, 1))

static __always_inline bool tracing(void)
{
	return totals.tracing;
}

static __always_inline struct plan *find_plan(bool compat, __s32 nr)
{
	__u32 slot = nr;

	if (__builtin_expect(slot >= PLAN_SLOTS, false)) {
		slot = PLAN_SLOTS - 1;
#ifdef __TARGET_ARCH_x86
		if (!compat && (__u32)nr - X32_FIRST_NUMBER < X32_SLOTS)
			slot = 2 * PLAN_SLOTS + (nr - X32_FIRST_NUMBER);
#endif
	}
	slot += compat ? PLAN_SLOTS : 0;
	return bpf_map_lookup_elem(&beauty_map, &slot);
}

static __always_inline struct task_state *find_state(struct task_struct *task)
{
	struct task_state *state = bpf_map_lookup_elem(&pids_to_trace, &task);

	if (state || !totals.reserve_used)
		return state;
	return bpf_map_lookup_elem(&reserve_states, &task);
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
	int body##_classic(struct trace_event_raw_##point *ctx)                   \
	{                                                                         \
		long regs = bpf_task_pt_regs(bpf_get_current_task_btf());         \
		body(ctx, (struct pt_regs *)regs, ctx->CLASSIC_VALUE_##point);    \
		return 1;                                                         \
	}
#define CLASSIC_VALUE_sys_enter id
#define CLASSIC_VALUE_sys_exit ret

#define PROGRAM_COPIES 3

/*
 * Defines a program on a BTF tracepoint, and spare copies that the loader keeps where programs can be
 * preempted. While one copy is preempted the kernel skips it on that CPU, and the next does the work.
 * So `body`, a function of (__u64 *ctx, __u32 copy), must do nothing if another copy has run.
 */
#define PROGRAM_WITH_SPARES(point, name, body)  \
	PROGRAM_COPY(point, name, body, 0)          \
	PROGRAM_COPY(point, spare1_##name, body, 1) \
	PROGRAM_COPY(point, spare2_##name, body, 2)
#define PROGRAM_COPY(point, name, body, copy) \
	SEC("tp_btf/" #point)                 \
	int name(__u64 *ctx)                  \
	{                                     \
		body(ctx, copy);              \
		return 0;                     \
	}

/*
 * Programs for new tasks attach here and not to sched_process_fork. The parent holds the scheduler's
 * lock, so they cannot be preempted, and the child cannot run yet. The kernel's workers come too.
 */
#define NEW_TASK_SECTION "tp_btf/sched_wakeup_new"
