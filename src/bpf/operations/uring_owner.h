/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whose request is being submitted. */
#pragma once

#include "../scope.h"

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
	return in_compat_call(task) || (task->flags & PF_IO_WORKER && owner->call.abi == call_abi(true));
}
