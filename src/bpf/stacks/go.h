/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Finds the two stacks of a thread of Go's. src/stacks/go_thread.rs describes the structs. */
#pragma once

#include "scratch.h"

#define GO_SEARCHED_WORDS 64
/* Where an `m` has its current goroutine. */
#define GO_CURRENT_BEFORE_1_25 192
#define GO_CURRENT 184
/* This bit marks a `known` that is not the address of an `m`. */
#define NOT_GO 1

static __always_inline bool read_go_stack(struct go_stack *to, __u64 g, __u64 m)
{
	if (g && !bpf_probe_read_user(to, sizeof(*to), (void *)g) && to->owner == m && to->low < to->high)
		return true;
	to->low = to->high = 0;
	return false;
}

static __always_inline bool is_on(const struct go_stack *stack, __u64 sp)
{
	return sp - stack->low < stack->high - stack->low;
}

/* Tries the register first, and then each word of thread-local storage. */
LOOP_BODY(search_go_thread)
{
	__u64 g = scratch->end, m = g ? user_word(g + offsetof(struct go_stack, owner)) : 0;

	if (m && read_go_stack(&scratch->system, user_word(m), m))
		return true;
	scratch->cursor += TLS_STEP;
	scratch->end = user_word(scratch->cursor);
	return false;
}

/*
 * Sets `system` and `goroutine`, which are empty if the thread has no such stack. `known` keeps the
 * outcome of the search from one call to the next.
 *
 * Go gives each of its threads an alternate signal stack once the thread is set up. So other threads
 * pay nothing, or for one search.
 */
static __always_inline void find_go_stacks(struct scratch *scratch, __u64 alternate, __u64 *known)
{
	__u64 m = *known, pointer, searched;

	scratch->system.low = scratch->system.high = scratch->goroutine.low = scratch->goroutine.high = 0;
	if (!alternate || scratch->record.stack.flags & STACK_IS_32_BIT)
		return;
	if (!m || m & NOT_GO || !read_go_stack(&scratch->system, user_word(m), m)) {
		pointer = thread_pointer(bpf_get_current_task());
		searched = (alternate + pointer) | NOT_GO;
		if (m == searched)
			return;
		scratch->cursor = pointer;
		scratch->end = scratch->record.stack.registers[DWARF_GOROUTINE];
		bpf_loop(GO_SEARCHED_WORDS + 1, search_go_thread_step, NULL, 0);
		*known = m = scratch->system.high ? scratch->system.owner : searched;
		if (m & NOT_GO)
			return;
	}
	if (!read_go_stack(&scratch->goroutine, user_word(m + GO_CURRENT_BEFORE_1_25), m))
		read_go_stack(&scratch->goroutine, user_word(m + GO_CURRENT), m);
}
