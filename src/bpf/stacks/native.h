/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Captures what user space needs to unwind: registers, and the stack or its frame pointers. */
#pragma once

#include "scratch.h"

/* Of a stack whose end is unknown or further than MAX_COPY. */
#define OPEN_ENDED_COPY (64 * 1024)
/* When the ring is half full, calls matter more than their outer frames. */
#define SPARING_COPY (4 * 1024)
/* With frame pointers: enough to unwind libc's wrappers, which keep none. */
#define LEAF_COPY 512

enum { DWARF_BP = 6, DWARF_SP = 7 };

static __always_inline void set_registers(struct stack_head *stack, const struct user_registers *regs)
{
	__u64 *to = stack->registers;

	to[0] = regs->ax, to[1] = regs->dx, to[2] = regs->cx, to[3] = regs->bx;
	to[4] = regs->si, to[5] = regs->di, to[DWARF_BP] = regs->bp, to[DWARF_SP] = regs->sp;
	to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
	to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
	to[16] = regs->ip;
	stack->flags = runs_32_bit(regs->cs) ? STACK_IS_32_BIT : 0;
}

LOOP_BODY(follow_link)
{
	bool is_32_bit = scratch->record.stack.flags & STACK_IS_32_BIT;
	__u64 address = scratch->cursor, words[2];
	struct frame_link *link;

	if (bpf_probe_read_user(words, sizeof(words), (void *)address))
		return true;
	link = append(scratch, sizeof(*link));
	link->address = address;
	link->caller = is_32_bit ? (__u32)words[0] : words[0];
	link->return_address = is_32_bit ? words[0] >> 32 : words[1];
	scratch->record.stack.links++;
	scratch->cursor = link->caller;
	return link->caller <= address;
}

static __always_inline void capture_links(struct scratch *scratch)
{
	struct stack_head *stack = &scratch->record.stack;

	scratch->cursor = stack->registers[DWARF_BP];
	if (scratch->cursor >= stack->registers[DWARF_SP])
		bpf_loop(at_most(stack_settings.max_frames, MAX_LINKS), follow_link_step, NULL, 0);
}

/* A page that was never touched cannot be read, and is sent as zeros if the stack goes on past it. */
LOOP_BODY(copy_page)
{
	__u64 from = scratch->cursor, left = scratch->end - from;
	__u64 size = PAGE_SIZE - (from & (PAGE_SIZE - 1));

	size = at_most(size < left ? size : left, PAGE_SIZE);
	scratch->cursor += size;
	if (bpf_probe_read_user(append(scratch, size), size, (void *)from) &&
	    scratch->record.stack.flags & STACK_COPY_AT_LIMIT) {
		scratch->used -= size;
		return true;
	}
	return size == left;
}

/* Sets the start, and gives the size: up to where execve began the stack, or to the thread's descriptor. */
static __always_inline __u64 plan_copy(struct stack_head *stack, __u64 task, bool leaf_only)
{
	__u64 start = stack->registers[DWARF_SP] & ~7ULL;
	__u64 of_main = first_stack(task) - start, of_thread = thread_pointer(task) - start;
	__u64 size = of_main < of_thread ? of_main : of_thread;

	stack->start = start;
	if (leaf_only)
		return at_most(size, LEAF_COPY);
	if (size <= MAX_COPY)
		return size;
	stack->flags |= STACK_COPY_AT_LIMIT;
	return OPEN_ENDED_COPY;
}

static __always_inline void capture_memory(struct scratch *scratch)
{
	struct stack_head *stack = &scratch->record.stack;
	__u64 size = plan_copy(stack, bpf_get_current_task(), stack_settings.frame_pointers);
	void *to = this_ring();

	if (size > SPARING_COPY && to &&
	    bpf_ringbuf_query(to, BPF_RB_AVAIL_DATA) + size > bpf_ringbuf_query(to, BPF_RB_RING_SIZE) / 2) {
		size = SPARING_COPY;
		stack->flags |= STACK_COPY_SPARED_RING;
	}
	scratch->cursor = stack->start;
	scratch->end = stack->start + ((size + 7) & ~7ULL);
	bpf_loop(MAX_COPY / PAGE_SIZE + 1, copy_page_step, NULL, 0);
}
