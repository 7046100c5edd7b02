/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which tasks -a, -u and -G take in, and where -C sees them. */
#pragma once

#include "peek.h"

#define MAX_CGROUP_DEPTH 64

static __always_inline bool in_chosen_cgroup(__u64 task)
{
	__u64 cgroup = PEEK(css_set, PEEK(task_struct, task, cgroups), dfl_cgrp);

	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
		if (PEEK_INLINE(kernfs_node, PEEK_INLINE(cgroup, cgroup, kn), id) == settings.cgroup)
			return true;
		/* `self` is the first member, so the parent's state is the parent. */
		cgroup = PEEK_INLINE(cgroup, cgroup, self.parent);
	}
	return false;
}

GLOBAL int has_chosen_user_and_cgroup(__u64 task)
{
	if (settings.uid != ~0U) {
		__u64 cred = PEEK(task_struct, task, real_cred);

		if (PEEK(cred, cred, uid.val) != settings.uid &&
		    PEEK(cred, cred, euid.val) != settings.uid)
			return false;
	}
	return !settings.cgroup || in_chosen_cgroup(task);
}

static __always_inline bool may_be_target(__u64 task)
{
	return !settings.everyone || has_chosen_user_and_cgroup(task);
}

/* Of a task that is not running, this asks where it last ran. */
static __always_inline bool on_chosen_cpu(__u64 task)
{
	__u32 cpu = 0;

	if (!settings.has_cpus)
		return true;
	if (bpf_core_field_exists(struct task_struct, thread_info.cpu))
		cpu = PEEK(task_struct, task, thread_info.cpu);
	return settings.cpus[cpu >> 6 & 63] >> (cpu & 63) & 1;
}

/* Asked at each entry, since a task can change its user, its cgroup and its CPU. */
static __always_inline bool in_scope(__u64 task)
{
	return may_be_target(task) && on_chosen_cpu(task);
}
