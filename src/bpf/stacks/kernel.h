/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's fields that only stacks need, and x86's registers and syscall numbers. */
#pragma once

#include "../peek.h"

#define PAGE_SIZE 4096ULL
#define PROT_EXEC 0x4
#define MAP_ANONYMOUS 0x20
#define USER32_CS 0x23
#define X32_EXECVE 0x40000208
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
struct thread_struct { unsigned long fsbase; };
struct task_struct___stacks {
	__u64 start_time;
	unsigned long nvcsw, nivcsw;
	struct nsproxy *nsproxy;
	struct thread_struct thread;
};
struct bpf_iter_meta___stacks { struct seq_file *seq; };
struct bpf_iter__task___stacks { struct bpf_iter_meta___stacks *meta; };

#pragma clang attribute pop

/* The start of struct pt_regs, whose order ptrace fixes. */
struct user_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp;
};

static __always_inline void read_registers(struct user_registers *to)
{
	bpf_probe_read_kernel(to, sizeof(*to), (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
}

/* One of them, where all would take too much of the BPF stack. */
#define USER_REGISTER(name) \
	peek(address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf())) + offsetof(struct user_registers, name))

static __always_inline bool runs_32_bit(__u64 cs)
{
	return (__u16)cs == USER32_CS;
}

/* In glibc and musl this is pthread_self(), which for all but the main thread ends its stack. */
static __always_inline __u64 thread_pointer(__u64 task)
{
	return PEEK_INLINE(task_struct___stacks, task, thread.fsbase);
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
#define IS(x86_64, i386) (nr == (compat ? (i386) : (x86_64)))
	if (IS(9, 192)) /* mmap or mmap2 */
		return ROLE_MAPS;
	if (IS(10, 125) || IS(329, 380)) /* mprotect, pkey_mprotect */
		return ROLE_PROTECTS;
	if (IS(25, 163)) /* mremap */
		return ROLE_REMAPS;
	/* shmat, remap_file_pages, and the old mmap of i386 */
	if (IS(30, 397) || IS(216, 257) || IS(30, 90))
		return ROLE_MAPS_INDIRECTLY;
	if (compat && nr == 117) /* ipc of i386 */
		return ROLE_MAY_ATTACH;
	if (IS(155, 217) || IS(161, 61) || IS(272, 310) || IS(308, 346)) /* pivot_root, chroot, unshare, setns */
		return ROLE_CHANGES_ROOT;
	if (IS(59, 11) || IS(322, 358) || nr == X32_EXECVE) /* execve, execveat */
		return ROLE_EXECS;
	if (IS(60, 1) || IS(231, 252)) /* exit, exit_group */
		return ROLE_LEAVES_STACK;
	if (IS(15, 173) || IS(15, 119)) /* rt_sigreturn, sigreturn */
		return ROLE_LEAVES_STACK;
#undef IS
	return ROLE_NONE;
}

static __always_inline bool leaves_stack(bool compat, __s32 nr)
{
	return role_of(compat, nr) >= ROLE_EXECS;
}
