/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* All that stacks know of the architecture, apart from its syscall numbers. */
#pragma once

#include "../peek.h"
#include "records.h"

/* `field` of the current task's registers. */
#define USER_REGISTER(field) \
	peek(address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf())) + offsetof(struct user_registers, field))

#if defined(__TARGET_ARCH_x86)

enum { DWARF_FP = 6, DWARF_SP = 7, DWARF_GOROUTINE = 14 };

#define USER32_CS 0x23
#define BY_ARCH(x86, arm) (x86)
#define UNWINDS_32_BIT true
/* How far below the thread pointer libc's descriptor of the thread may begin. */
#define MAX_DESCRIPTOR_OFFSET 0
/* Thread-local variables lie below the thread pointer. */
#define TLS_STEP (-8)
/* Where a struct ucontext has the interrupted stack pointer. */
#define CONTEXT_SP 160

struct thread_struct { unsigned long fsbase; } __attribute__((preserve_access_index));

/* The start of struct pt_regs, whose order ptrace fixes. */
struct user_registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp;
};

#define RUNS_32_BIT() ((__u16)USER_REGISTER(cs) == USER32_CS)

/* Sets the registers and the flags of `stack`, and returns false if it cannot. */
static __always_inline bool read_registers(struct stack_head *stack, struct task_struct *task,
					   struct user_registers *regs)
{
	bool is_read = !bpf_probe_read_kernel(regs, sizeof(*regs), (void *)bpf_task_pt_regs(task));
	__u64 *to = stack->registers;

	to[0] = regs->ax, to[1] = regs->dx, to[2] = regs->cx, to[3] = regs->bx;
	to[4] = regs->si, to[5] = regs->di, to[DWARF_FP] = regs->bp, to[DWARF_SP] = regs->sp;
	to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
	to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
	to[16] = regs->ip;
	stack->flags = (__u16)regs->cs == USER32_CS ? STACK_IS_32_BIT : 0;
	return is_read;
}

#define THREAD_POINTER fsbase

#elif defined(__TARGET_ARCH_arm64)

enum { DWARF_FP = 29, DWARF_SP = 31, DWARF_GOROUTINE = 28 };

#define BY_ARCH(x86, arm) (arm)
#define UNWINDS_32_BIT false
#define MAX_DESCRIPTOR_OFFSET 4096
#define TLS_STEP 8
#define CONTEXT_SP 432

struct thread_struct {
	struct { unsigned long tp_value; } __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));

/* The start of struct pt_regs, which is already in the order of DWARF's numbers. */
struct user_registers {
	__u64 x[31], sp, ip;
};

#define RUNS_32_BIT() in_compat_call(bpf_get_current_task_btf())

static __always_inline bool read_registers(struct stack_head *stack, struct task_struct *task,
					   struct user_registers *regs __attribute__((unused)))
{
	stack->flags = in_compat_call(task) ? STACK_IS_32_BIT : 0;
	return !bpf_probe_read_kernel(stack->registers, sizeof(stack->registers), (void *)bpf_task_pt_regs(task));
}

/* A program sets the register itself, and the kernel saves it here only when the thread leaves its CPU. */
#define THREAD_POINTER uw.tp_value

#endif
