/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses between the core programs and Rust. Each type needs a line in twins.bpf.c. */
#pragma once

#include "kernel.h"

enum abi { ABI_X86_64, ABI_I386, ABI_AARCH64, ABI_ARM };

enum wire_number {
	SOURCE_BITS = 56, /* an argument's source is an address, descriptor or pid, under a tag in the top byte */
	OUTSIDE_ROOT_BIT = 32, /* beside a descriptor's number: its path did not meet the task's root */
	FD_SLOTS = 16,
	CAST_PLACEHOLDER = 0x7fff0001, /* a number that no helper has */
	RETURN_PLACEHOLDER = 0x7fff0002,
	PLAN_SLOTS = 1024, /* per ABI; the last stands for every number beyond it */
	X32_FIRST_NUMBER = 0x40000000,
	X32_SLOTS = 548, /* they follow those of both ABIs */
	MAX_SHORT_CALL = 512, /* the largest record in a CPU's own ring */
	TALLY_BITS = 5, /* the durations in one tally differ only below this many leading bits */
	MAX_STEPS = 16384,
	MAX_RUN = 32768,
	MAX_READ = 65536,
	CALL_BUDGET = 256 * 1024,
};

/* ---- Records ---- */

enum record_kind {
	RECORD_CALL = 1,
	RECORD_PART,    /* arguments of a call that outgrew the task's buffer; the rest follows */
	RECORD_PENDING, /* a call in progress; its RECORD_CALL may follow */
	RECORD_TASK,
	RECORD_EXEC,
	RECORD_EXIT,
	RECORD_SIGNAL,
	RECORD_SUBMIT = 12, /* an operation has begun; like RECORD_COMPLETE, it has the body of a call */
	RECORD_COMPLETE,
	RECORD_TRACEPOINT = 24,
	RECORD_RUN_TIME = 26,
	RECORD_TOTAL_TIME = 27,
	RECORD_TALLIES = 29,
	RECORD_STACKS_FIRST = 32, /* sixteen kinds private to stacks */
	RECORD_WHY_FIRST = 48,    /* sixteen kinds private to the failure mode */
};

enum record_flag {
	FLAG_NO_ENTRY = 1,     /* the call's entry was not seen, so its start is unknown */
	FLAG_NO_RETURN = 2,
	FLAG_SNAPSHOT = 4,     /* found at attach, not seen as it happened */
	FLAG_INTERPRETED = 8,  /* exec of a script */
	FLAG_LAST_THREAD = 16, /* the process ends with this thread */
	FLAG_UNSEEN = 32,      /* the exit of a thread that was no target: nothing to show for it */
	FLAG_STOPPED = 64,     /* a task that is known already, and was stopped when tracing ended; or a signal that stops */
	FLAG_OPERATION = 4096, /* of an operation, which `seq` numbers */
};

struct record_head {
	__u32 size; /* of the whole record; a multiple of 8 */
	__u16 kind;
	__u16 flags;
	__u32 pid; /* both ids are those of rtrace's PID namespace */
	__u32 tid;
	__u64 time;       /* CLOCK_MONOTONIC */
	__u32 lost_calls; /* the running total's low bits, which place a loss in the stream */
	__u32 seq;        /* numbers a thread's calls; ties the records of one call together */
	char comm[16];
};

/* Followed by arguments. */
struct call_record {
	struct record_head head;
	__u64 entry_time;
	__s64 ret;
	__u64 args[6];
	__s32 nr;
	__u16 abi;
	__u16 parts; /* how many RECORD_PART came before */
};

enum source_tag {
	SOURCE_MEMORY,
	SOURCE_MORE,    /* continues the argument before it */
	SOURCE_FD,      /* a struct fd_description and what follows it */
	SOURCE_SAME_FD, /* as last described in this thread's slot for the descriptor */
	SOURCE_PID,     /* a struct pid_description */
	SOURCE_DETAIL,  /* a struct fd_detail, which joins the description before it */
	SOURCE_READ_ONLY, /* the descriptor is not open for writing */
	SOURCE_CGROUP = 8, /* a name in the path of the caller's cgroup: innermost first, and the root's is empty */
	SOURCE_WAKER = 9, /* a struct waker_description */
	SOURCE_OPERATION = 16, /* a struct operation_description */
	SOURCE_AT_EXIT = 0x80,
};

/* Padded to 8 bytes. A failed read has its errno, and the bytes before the fault. A cut one has -E2BIG. */
struct augmented_arg {
	__u64 source;
	__u32 size;
	__s32 err;
	__u8 payload[];
};

/* Stands for the task's root, which is described by its path from the top of its mounts. */
enum pseudo_fd { ROOT_FD = (int)0x8000000b };

enum fd_kind { FD_FILE, FD_PIPE, FD_ANONYMOUS, FD_UNNAMED, FD_SOCKET, FD_PIDFD };

/* Followed by a struct socket_description, or by names that end in NUL, innermost first. */
struct fd_description {
	__u64 inode;
	__u32 kind;
	__u32 deleted;
};

enum detail_kind { DETAIL_CHAR_DEVICE = 1, DETAIL_BLOCK_DEVICE, DETAIL_PID, DETAIL_EVENTFD, DETAIL_SIGNALFD };

/* FdDetail in trace/src/wire/descriptor.rs says what the members hold. */
struct fd_detail {
	__u32 kind, id;
	__u64 value, extra;
};

struct endpoint {
	__u32 port; /* of a Unix socket: the length of its name */
	__u8 address[108];
};

struct socket_description {
	__u64 peer_inode;
	__u16 family, kind, protocol, reserved;
	char protocol_name[32];
	struct endpoint local, peer;
};

struct pid_description {
	__u32 pid_ns;
	__u32 found;
	char comm[16];
};

/* The ids that a task knows itself by, in its innermost PID namespace. */
struct inner_ids {
	__u32 pid_ns, pid, tid, reserved;
};

struct task_record {
	struct record_head head;
	struct inner_ids inner;
	__u32 parent_pid, parent_tid;
};

/* Followed by the file name and then argv. */
struct exec_record {
	struct record_head head;
	__u32 old_tid;
	__u32 argc, envc;
	__u16 filename_size, argv_size;
};

struct exit_record {
	struct record_head head;
	struct inner_ids inner;
	__s32 status;       /* the thread's, as wait(2) encodes it */
	__s32 group_status; /* the process's, if a group exit decided it; else -1 */
};

/* Followed by the tallies. The head has the time and the task's name of the last call among them. */
struct tallies_record {
	struct record_head head;
	__u64 calls; /* in all the tallies together */
	__u32 count;
	__u16 abi, reserved;
};

/* Calls of one syscall that ended alike, and took nearly the same time. */
struct tally {
	__u16 nr, errno;
	__u32 calls, min, max;
	__u64 total, squares;
};

struct signal_record {
	struct record_head head;
	__u8 info[48];
};

/* ---- Plans; the instruction set is described in beauty/src/plan/step.rs ---- */

enum plan_flag {
	PLAN_SELECTED = 1,
	PLAN_WATCHED = 2, /* matters even when not selected: other calls can exit under this number */
	PLAN_FORKS = 4,   /* returns in a child that never entered it */
	PLAN_TAKES_STACK = 8, /* its argument is the signal frame, so the stack pointer stands as the first */
	PLAN_EXITS_AS_EXECVE = 16, /* if it succeeds; so its return is probed even when it is not selected */
	PLAN_CONNECTS = 256,
};

struct plan {
	__u16 entry, exit;
	__u32 flags;
};

enum step_op {
	OP_END, OP_BYTES, OP_STRING, OP_FD, OP_PID, OP_LOAD, OP_SET, OP_ADD, OP_SUB, OP_MIN, OP_BITS,
	OP_JUMP_EQ, OP_JUMP_NE, OP_JUMP_LT,
};

enum step_flag { STEP_LAST = 1, STEP_OVERWRITTEN = 2, STEP_IF_OK = 4, STEP_WHOLE_ON_NETLINK = 8, STEP_UNLESS_CWD = 16 };

struct step {
	__u8 op, flags, a, b;
	__u32 scale;
	__s64 imm;
	__u32 limit, target;
};

/* ---- Control ---- */

enum follow { FOLLOW_THREADS = 1, FOLLOW_PROCESSES = 2 };
enum outcome { OUTCOME_ANY, OUTCOME_FAILURE, OUTCOME_SUCCESS, OUTCOME_ERRNOS };

/* The globs of --name, which src/capture/names.rs describes. Without that flag, all is 0. */
struct names {
	__u64 first;
	__u64 last;
	__u64 stars;
	__u64 steps[256];
};

/* Read-only once loaded, so the loader removes the code of whatever is not asked for. */
struct settings {
	__u64 min_duration;
	__u64 cgroup; /* 0 for any */
	__u64 wake_mark;
	__u64 cpu_ring_size; /* a power of two, or 0 if the CPUs have no rings of their own */
	__u64 errnos[64];
	__u64 cpus[64]; /* those of -C */
	struct names names;
	__u32 pid_ns;
	__u32 uid; /* all ones for any */
	__u32 ring_count;
	__u32 registers_type; /* the kernel's id of struct pt_regs, or 0 if it cannot cast */
	__u8 outcome;
	__u8 everyone; /* -a, -u or -G */
	__u8 follow;
	__u8 has_steps;
	__u8 describe_all; /* descriptors that have no path too */
	__u8 can_cast;
	__u8 leaves_running_children; /* these three are for strace's command line */
	__u8 reports_stops;
	__u8 measures_cpu_time;
	__u8 completes_by_entry; /* how the tracepoint io_uring_complete passes the result */
	__u8 counts_calls; /* see core/tally.h */
	__u8 follows_requests;
	__u8 names_cgroups;
	__u8 names_wakers;
	__u8 sends_total_times;
	__u8 has_cpus;
	__u8 adopts_at_any_call; /* a task that comes into scope has events before it makes a selected call */
	__u8 needs_return_stack; /* the probes fire only in a task that has one */
	__u8 reserved[6];
};

/* Followed by the records. The gaps keep what each side writes out of the other's cache lines. */
struct cpu_ring {
	__u64 produced;
	__u64 last_wake; /* what `produced` was when the reader was last woken */
	__u64 gap[14];
	__u64 consumed;
	__u64 second_gap[15];
};

struct counters {
	__u64 tracing; /* since when, or 0: opens and closes both syscall programs at one stroke */
	__u64 first_entry; /* of a selected call: the zero of printed times */
	__u64 lost_calls;
	__u64 lost_tasks;
	__u64 lost_events;
	__u64 lost_operations;
	__u64 lost_tracepoints;
	__u64 lost_faults;
	__u64 skipped_faults; /* of any task, for which the kernel did not run the program */
	__u64 operations; /* how many have begun */
	__u64 request_places;  /* those that outlast their requests */
	__u64 polled_left_out; /* requests that a polling thread submitted, and so no thread of -t */
	__u64 live_tasks;
	__u64 last_slices;  /* tasks that have exited, and have yet to send the rest of their time */
	__u64 adopted;      /* tasks that the attach iterator has taken in */
	__u64 probes_fire;  /* set by every probed call, so that rtrace can try the probes */
	__u64 unprobed_calls; /* in progress since before tracing began */
	__u64 command;      /* the id of a launched command, until its execve */
	__u64 sweep_before; /* the sweep shows calls that began before this time, or LAST_SWEEP */
	__u64 reserve_used; /* some task's state has been put in reserve_states */
};

#define LAST_SWEEP (~0ULL)

/* The cookie of a probed function. Seccomp's check denies a call by an error, or else by false. */
enum probe_kind { PROBE_SYSCALL, PROBE_SECCOMP_ERROR, PROBE_SECCOMP_PERMIT };

/* Values of attach_roots. */
enum root_flag { ROOT_PROCESS = 1, ROOT_THREAD = 2, ROOT_FOUND = 4 };

/* Values of pids_filtered. */
enum filter_flag { FILTER_SELF = 1, FILTER_CHILDREN = 2 };
