/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which tasks -a, -u and -G take in. */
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

/* Asked at each entry, since a task can change its user and its cgroup. */
static __always_inline bool in_scope(__u64 task)
{
	return !settings.everyone || has_chosen_user_and_cgroup(task);
}
