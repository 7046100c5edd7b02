/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reports new memory where JIT code may have been, so that the code's names end with it. Such memory is
 * often made executable only later, and that mprotect looks like one of the old code.
 */
#pragma once

#include "spaces.h"

/* A JIT compiler may write its code through a second mapping of a file. */
#define MAP_SHARED 0x1

static __always_inline void follow_new_memory(struct pt_regs *regs, bool compat, __u64 start)
{
	struct space *space;
	__u64 args[6], end;

	if (role_of(compat, call_number(regs)) != ROLE_MAPS || !(space = find_space(current_process())))
		return;
	call_arguments(regs, compat, args);
	end = (start + args[1] + PAGE_SIZE - 1) & ~((__u64)PAGE_SIZE - 1);
	/* The bounds lack the code that a process had before rtrace attached. */
	if ((start < space->anonymous_end && end > space->anonymous_start) ||
	    (args[2] & PROT_EXEC && args[3] & (MAP_ANONYMOUS | MAP_SHARED)))
		report(bpf_get_current_task(), CHANGE_RENEW, start, end);
}
