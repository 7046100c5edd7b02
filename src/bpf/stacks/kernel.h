/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's fields that only stacks need, and the syscalls that matter to them. */
#pragma once

#include "arch.h"

#define PAGE_SIZE stack_settings.page_size
#define MMAP2_UNIT 4096
#define PROT_EXEC 0x4
#define MAP_ANONYMOUS 0x20
#define X32_EXECVE 0x40000208
#define IO_URING_ENTER 426 /* in every ABI */
#define BPF_RB_RING_SIZE 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct timespec64___stacks { __s64 tv_sec, tv_nsec; };
struct super_block___stacks { __u32 s_dev; };
struct inode___stacks { __s64 i_size; struct timespec64___stacks i_mtime, i_ctime; };
struct inode___6_6 { struct timespec64___stacks __i_ctime; };
struct inode___6_7 { struct timespec64___stacks __i_mtime; };
struct inode___6_11 { __s64 i_mtime_sec, i_ctime_sec; __u32 i_mtime_nsec, i_ctime_nsec; };
struct mount___stacks { int mnt_id; };
struct mnt_namespace { struct ns_common ns; };
struct nsproxy { struct mnt_namespace *mnt_ns; };
struct vm_area_struct { unsigned long vm_start, vm_end, vm_pgoff, vm_flags; struct file *vm_file; };
struct mm_struct___stacks {
	unsigned long start_code, end_code, start_stack;
	struct file *exe_file;
	struct { void *vdso; } context;
};
struct task_struct___stacks {
	__u64 start_time;
	unsigned long nvcsw, nivcsw, sas_ss_sp, sas_ss_size;
	int *clear_child_tid;
	struct nsproxy *nsproxy;
	struct thread_struct thread;
};
struct bpf_iter_meta___stacks { struct seq_file *seq; };
struct bpf_iter__task___stacks { struct bpf_iter_meta___stacks *meta; };

#pragma clang attribute pop

const volatile struct stack_settings stack_settings SEC(".rodata.stacks") = {};

/* In glibc and musl, this lies just above the stack of each thread but the main one. */
static __always_inline __u64 thread_pointer(__u64 task)
{
	return PEEK_INLINE(task_struct___stacks, task, thread.THREAD_POINTER);
}

/* Whether `id` is what pthread_self() gives in the calling thread. */
static __always_inline bool is_own_thread_id(__u64 id)
{
	__u64 task = bpf_get_current_task();

	if (thread_pointer(task) - id <= MAX_DESCRIPTOR_OFFSET)
		return true;
	/* The thread pointer may be out of date, but glibc also registers a field near its descriptor's start. */
	return BY_ARCH(false, id && PEEK(task_struct___stacks, task, clear_child_tid) - id < 1024);
}

static __always_inline __u64 first_stack(__u64 task)
{
	return PEEK_INLINE(mm_struct___stacks, PEEK_INLINE(task_struct, task, mm), start_stack);
}

static __always_inline __u32 current_process(void)
{
	return bpf_get_current_pid_tgid() >> 32;
}

enum call_role {
	ROLE_NONE,
	ROLE_MAPS,
	ROLE_PROTECTS,
	ROLE_REMAPS,
	ROLE_MAPS_INDIRECTLY, /* its arguments do not say what it has mapped */
	ROLE_MAY_ATTACH,
	ROLE_CHANGES_ROOT,
	ROLE_EXECS,
	ROLE_LEAVES_STACK, /* by the time it ends, the stack that made it is gone */
};

static __always_inline enum call_role role_of(bool compat, __s32 nr)
{
#define IS(x86_64, i386, arm64, arm) (nr == (compat ? BY_ARCH(i386, arm) : BY_ARCH(x86_64, arm64)))
	if (IS(9, 192, 222, 192)) /* mmap or mmap2 */
		return ROLE_MAPS;
	if (IS(10, 125, 226, 125) || IS(329, 380, 288, 394)) /* mprotect, pkey_mprotect */
		return ROLE_PROTECTS;
	if (IS(25, 163, 216, 163)) /* mremap */
		return ROLE_REMAPS;
	/* shmat, remap_file_pages, and the old mmap of i386 */
	if (IS(30, 397, 196, 305) || IS(216, 257, 234, 253) || BY_ARCH(compat && nr == 90, false))
		return ROLE_MAPS_INDIRECTLY;
	if (BY_ARCH(compat && nr == 117, false)) /* ipc of i386 */
		return ROLE_MAY_ATTACH;
	/* pivot_root, chroot, unshare, setns, fchroot */
	if (IS(155, 217, 41, 218) || IS(161, 61, 51, 61) || IS(272, 310, 97, 337) || IS(308, 346, 268, 375) || nr == 472)
		return ROLE_CHANGES_ROOT;
	if (IS(59, 11, 221, 11) || IS(322, 358, 281, 387) || BY_ARCH(nr == X32_EXECVE, false)) /* execve, execveat */
		return ROLE_EXECS;
	if (IS(60, 1, 93, 1) || IS(231, 252, 94, 248)) /* exit, exit_group */
		return ROLE_LEAVES_STACK;
	if (IS(15, 173, 139, 173) || IS(15, 119, 139, 119)) /* rt_sigreturn, sigreturn */
		return ROLE_LEAVES_STACK;
#undef IS
	return ROLE_NONE;
}

static __always_inline bool leaves_stack(bool compat, __s32 nr)
{
	return role_of(compat, nr) >= ROLE_EXECS;
}
