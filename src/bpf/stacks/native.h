/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Captures what user space needs to unwind: registers, and the stack or its frame pointers. */
#pragma once

#include "go.h"

/* Of a stack whose end is unknown or further than MAX_COPY. */
#define OPEN_ENDED_COPY (64 * 1024)
/* When the ring is half full, calls matter more than their outer frames. */
#define SPARING_COPY (4 * 1024)
/* With frame pointers: enough to unwind libc's wrappers, which keep none. */
#define LEAF_COPY 512
/* A function that did not stop for a syscall may have this much in use below its stack pointer. */
#define RED_ZONE 128
#define MAX_SIGNAL_FRAME (16 * 1024)

/* The start of a struct ucontext. */
struct signal_context {
	__u64 flags, link, stack_base, stack_flags, stack_size;
};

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

	scratch->cursor = stack->registers[DWARF_FP];
	/* On arm64, Go's frame pointer points just below the stack pointer. */
	if (scratch->cursor + 8 >= stack->registers[DWARF_SP])
		bpf_loop(at_most(stack_settings.max_frames, MAX_LINKS), follow_link_step, NULL, 0);
}

/* A page that was never touched cannot be read, and is sent as zeros if the stack goes on past it. */
LOOP_BODY(copy_page)
{
	__u64 from = scratch->cursor, left = scratch->end - from;
	__u64 size = COPY_STEP - (from & (COPY_STEP - 1));

	size = at_most(size < left ? size : left, COPY_STEP);
	if (bpf_probe_read_user(append(scratch, size), size, (void *)from) && scratch->is_open_ended) {
		scratch->used -= size;
		return true;
	}
	scratch->cursor += size;
	return size == left;
}

/* How far the thread's own stack reaches from `start`: to where execve began it, or to the thread's descriptor. */
static __always_inline __u64 own_stack_size(__u64 task, __u64 start)
{
	__u64 of_main = first_stack(task) - start, of_thread = thread_pointer(task) - start;

	return of_main < of_thread ? of_main : of_thread;
}

/* Adds a piece to the record, of as much of `size` as there is room for. */
GLOBAL int copy_piece(__u64 start, __u64 size)
{
	struct scratch *scratch = get_scratch();
	struct stack_piece *piece;
	struct stack_head *stack;
	void *to = this_ring();

	if (!scratch)
		return 0;
	stack = &scratch->record.stack;
	size = size > MAX_COPY ? size : (size + 7) & ~7ULL;
	scratch->is_open_ended = size > scratch->copy_room;
	if (scratch->is_open_ended) {
		size = at_most(scratch->copy_room, OPEN_ENDED_COPY);
		stack->flags |= STACK_COPY_AT_LIMIT;
	}
	if (size > SPARING_COPY && to &&
	    bpf_ringbuf_query(to, BPF_RB_AVAIL_DATA) + scratch->used + size > bpf_ringbuf_query(to, BPF_RB_RING_SIZE) / 2) {
		size = SPARING_COPY;
		stack->flags |= STACK_COPY_SPARED_RING;
	}
	scratch->cursor = start;
	scratch->end = start + size;
	bpf_loop(MAX_COPY / COPY_STEP + 1, copy_page_step, NULL, 0);
	piece = &stack->pieces[at_most(scratch->pieces++, MAX_PIECES - 1)];
	piece->start = start;
	piece->size = scratch->cursor - start;
	scratch->copy_room -= piece->size;
	return 0;
}

/*
 * Searches the copy of an alternate signal stack, which is the record's last data, from its end down. The
 * highest context that describes that stack was left by the signal that moved the thread there.
 */
LOOP_BODY(search_context)
{
	struct stack_piece *piece = &scratch->record.stack.pieces[0];
	__u64 within = (scratch->cursor -= 16) - piece->start;
	struct signal_context *context;

	if (within >= piece->size)
		return true;
	context = (void *)&scratch->record.data[at_most(scratch->used - piece->size + within, MAX_STACK_DATA)];
	if (context->stack_base != scratch->alternate.start || context->stack_size != scratch->alternate.size)
		return false;
	scratch->end = *(__u64 *)((void *)context + CONTEXT_SP);
	return true;
}

/* Copies the alternate signal stack from `start` on. Returns the stack pointer that was interrupted, or 0. */
static __always_inline __u64 copy_signal_stack(struct scratch *scratch, __u64 start)
{
	__u64 end = scratch->alternate.start + scratch->alternate.size;

	copy_piece(start, end - start);
	scratch->cursor = (end - CONTEXT_SP) & ~15ULL;
	scratch->end = 0;
	bpf_loop(MAX_SIGNAL_FRAME / 16, search_context_step, NULL, 0);
	return scratch->end;
}

/* Copies the stack that the thread is on, and those that it has come from. */
static __always_inline void capture_memory(struct scratch *scratch, __u64 *go_thread)
{
	struct stack_head *stack = &scratch->record.stack;
	__u64 task = bpf_get_current_task(), sp = stack->registers[DWARF_SP], start = sp & ~7ULL, size;
	struct go_stack *other = &scratch->goroutine;

	scratch->pieces = 0;
	scratch->copy_room = MAX_COPY;
	if (stack->flags & STACK_INTERRUPTED)
		start -= RED_ZONE;
	if (stack_settings.frame_pointers) {
		copy_piece(start, at_most(own_stack_size(task, start), LEAF_COPY));
		return;
	}
	scratch->alternate.size = PEEK_INLINE(task_struct___stacks, task, sas_ss_size);
	scratch->alternate.start = scratch->alternate.size ? PEEK(task_struct___stacks, task, sas_ss_sp) : 0;
	find_go_stacks(scratch, scratch->alternate.start, go_thread);
	if (sp - scratch->alternate.start < scratch->alternate.size && !(stack->flags & STACK_IS_32_BIT)) {
		if (!(sp = copy_signal_stack(scratch, start)))
			return;
		start = (sp - RED_ZONE) & ~7ULL;
	}
	if (is_on(&scratch->goroutine, sp)) {
		size = scratch->goroutine.high - start;
		other = &scratch->system;
	} else {
		size = own_stack_size(task, start);
		/* Go only estimates the end of a stack that libc has made. */
		if (size > MAX_COPY && is_on(&scratch->system, sp))
			size = scratch->system.high - start;
		stack->goroutine_sp = scratch->goroutine.high ? scratch->goroutine.saved_sp : 0;
	}
	copy_piece(start, size);
	if (scratch->goroutine.high && is_on(other, other->saved_sp)) {
		start = (other->saved_sp - RED_ZONE) & ~7ULL;
		copy_piece(start, other->high - start);
	}
}
