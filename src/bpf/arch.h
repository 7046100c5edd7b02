/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* All that the programs know of the architecture: where a syscall's number, ABI and registers are. */
#pragma once

#include "kernel.h"
#include "wire.h"

#if defined(__TARGET_ARCH_x86)

#define TS_COMPAT 0x2

struct pt_regs {
	unsigned long bp, bx, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, sp;
} __attribute__((preserve_access_index));

/* Per call, not per process: `int 0x80` brings i386 numbers to a 64-bit program. */
static __always_inline bool in_compat_call(struct task_struct *task)
{
	return task->thread_info.status & TS_COMPAT;
}

static __always_inline __u8 call_abi(bool compat) { return compat ? ABI_I386 : ABI_X86_64; }
static __always_inline __s32 call_number(struct pt_regs *regs) { return regs->orig_ax; }
static __always_inline __u64 result_register(struct pt_regs *regs) { return regs->ax; }
/* An address on the stack that a kprobe runs on. `sp` would not do: some kernels leave it unset at a return. */
static __always_inline __u64 probed_stack(struct pt_regs *regs) { return (__u64)regs; }
static __always_inline __u64 untagged(__u64 pointer) { return pointer; }

static __always_inline __u64 stack_register(struct pt_regs *regs, bool compat __attribute__((unused)))
{
	return regs->sp;
}

/* What the result register is left holding when seccomp answers with SIGSYS. */
static __always_inline __s64 rolled_back_result(struct pt_regs *regs) { return call_number(regs); }

/* The entry code presets the result to -ENOSYS; interrupts and exceptions leave -1 as the number. */
static __always_inline bool inside_call(struct pt_regs *regs)
{
	return call_number(regs) >= 0 && (long)regs->ax == -ENOSYS;
}

static __always_inline void call_arguments(struct pt_regs *regs, bool compat, __u64 *args)
{
	args[2] = regs->dx;
	if (compat) {
		args[0] = (__u32)regs->bx;
		args[1] = (__u32)regs->cx;
		args[2] = (__u32)args[2];
		args[3] = (__u32)regs->si;
		args[4] = (__u32)regs->di;
		args[5] = (__u32)regs->bp;
		/* Keeps the compiler from merging the branches' loads into pointer arithmetic. */
		barrier();
		return;
	}
	args[0] = regs->di;
	args[1] = regs->si;
	args[3] = regs->r10;
	args[4] = regs->r8;
	args[5] = regs->r9;
}

#elif defined(__TARGET_ARCH_arm64)

#define TIF_32BIT 22
#define PSR_MODE32_BIT 0x10

enum { ARM64_EXECVE = 221, ARM64_EXECVEAT = 281, ARM_EXECVE = 11, ARM_EXECVEAT = 387 };

struct pt_regs {
	__u64 regs[31], sp, pc, pstate, orig_x0;
	__s32 syscallno;
} __attribute__((preserve_access_index));

static __always_inline bool in_compat_call(struct task_struct *task)
{
	return task->thread_info.flags & (1 << TIF_32BIT);
}

static __always_inline __u8 call_abi(bool compat) { return compat ? ABI_ARM : ABI_AARCH64; }
static __always_inline __u64 result_register(struct pt_regs *regs) { return regs->regs[0]; }
/* kprobe.multi passes a copy of the registers that is on no stack, so this is the frame pointer. */
static __always_inline __u64 probed_stack(struct pt_regs *regs) { return regs->regs[29]; }

/* The kernel's own threads in a process, such as those of vhost, have all registers 0, the number too. */
static __always_inline bool inside_call(struct pt_regs *regs) { return regs->syscallno >= 0 && regs->pc; }

/* A program may keep a tag in a pointer's top byte, which bpf_probe_read_user refuses. */
static __always_inline __u64 untagged(__u64 pointer) { return pointer << 8 >> 8; }

/*
 * An exec returns under the new program's number for execve, as on x86. arm64 itself keeps the old
 * number, which is another call in the other ABI, and clears the registers. None of those other calls
 * can return 0 when its first argument is 0, and a real call has a return address in r14 or x30.
 */
static __always_inline __s32 call_number(struct pt_regs *regs)
{
	__s32 nr = regs->syscallno;

	if (nr != ARM64_EXECVE && nr != ARM64_EXECVEAT && nr != ARM_EXECVE && nr != ARM_EXECVEAT)
		return nr;
	if (regs->orig_x0 | regs->regs[0] | regs->regs[1] | regs->regs[14] | regs->regs[30])
		return nr;
	return regs->pstate & PSR_MODE32_BIT ? ARM_EXECVE : ARM64_EXECVE;
}

static __always_inline __u64 stack_register(struct pt_regs *regs, bool compat)
{
	__u64 native = regs->sp, narrow = (__u32)regs->regs[13];

	/* Keeps the compiler from merging the two loads into pointer arithmetic. */
	barrier_var(native);
	barrier_var(narrow);
	return compat ? narrow : native;
}

/* What the result register is left holding when seccomp answers with SIGSYS. */
static __always_inline __s64 rolled_back_result(struct pt_regs *regs) { return regs->orig_x0; }

/* The upper halves of a 32-bit program's registers hold anything. */
static __always_inline void call_arguments(struct pt_regs *regs, bool compat, __u64 *args)
{
	__u64 mask = compat ? 0xffffffff : ~0ULL;

	args[0] = regs->orig_x0 & mask;
	args[1] = regs->regs[1] & mask;
	args[2] = regs->regs[2] & mask;
	args[3] = regs->regs[3] & mask;
	args[4] = regs->regs[4] & mask;
	args[5] = regs->regs[5] & mask;
}

#else
#error "rtrace knows x86-64 and arm64 only"
#endif
