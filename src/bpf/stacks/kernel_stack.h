/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's part of a stack. */
#pragma once

#include "../events/records.h"
#include "../ring.h"
#include "records.h"

static __always_inline void send_kernel_stack(void *ctx, struct task_state *state, bool is_of_event,
					      bool is_whole)
{
	void *to = this_ring();
	struct kernel_stack *stack;
	__u64 wake;
	long size;

	if (!to)
		return;
	wake = wake_flag(to, sizeof(*stack));
	if (!(stack = bpf_ringbuf_reserve(to, sizeof(*stack), 0)))
		return;
	fill_head(&stack->head, RECORD_KERNEL_STACK, state, bpf_get_current_task_btf());
	stack->head.size = sizeof(*stack);
	if (is_of_event)
		stack->head.seq = state->events;
	size = bpf_get_stack(ctx, stack->addresses, sizeof(stack->addresses), 0);
	stack->count = size > 0 ? (__u64)size / sizeof(stack->addresses[0]) : 0;
	stack->is_of_event = is_of_event;
	stack->is_whole = is_whole;
	bpf_ringbuf_submit(stack, wake);
}
