/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whose request is being submitted, and whether it is selected. The stacks object asks this too. */
#pragma once

#include "../scope.h"
#include "records.h"

#define OPCODES 256

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 2 * OPCODES);
	__type(key, __u32);
	__type(value, struct opcode_plan);
} opcode_plans SEC(".maps");

/* The current task's state if it is a target. For the thread that polls a queue, that of its leader. */
static __always_inline struct task_state *submitting_task(struct task_struct *task)
{
	struct task_state *state;

	if (!(task->flags & PF_IO_WORKER))
		state = traced_state(task);
	else if ((state = find_state(task->group_leader)) && (state->filter || !(state->follow & FOLLOW_THREADS)))
		return NULL;
	return state && in_scope(bpf_get_current_task()) ? state : NULL;
}

/* A polling thread makes no call that would tell. */
static __always_inline bool is_32_bit(struct task_struct *task, const struct task_state *owner)
{
	return in_compat_call(task) || call_number((struct pt_regs *)bpf_task_pt_regs(task)) >= X32_FIRST_NUMBER ||
	       (task->flags & PF_IO_WORKER && owner->call.abi == call_abi(true));
}

/* The place in opcode_plans of a request that the current task submits. */
static __always_inline __u32 opcode_place(__u8 opcode, struct task_struct *task, const struct task_state *owner)
{
	return opcode + (is_32_bit(task, owner) ? OPCODES : 0);
}

static __always_inline const struct opcode_plan *selected_plan(__u32 place)
{
	const struct opcode_plan *plan = bpf_map_lookup_elem(&opcode_plans, &place);

	return plan && plan->is_selected ? plan : NULL;
}
