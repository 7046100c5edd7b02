/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The follower of core/follower.h, in both of its types. It is attached to nothing. */
#pragma once

#include "core/syscalls.h"
#include "operations/uring_programs.h"

static __always_inline void follow(void *ctx, struct follower_map *own)
{
	if (!settings.follows_requests || !follow_request())
		follow_call();
	/*
	 * This call does nothing. A program that has none may be given one stack for each CPU, and the
	 * kernel does not keep the target of a tail call from running twice at once.
	 */
	bpf_tail_call(ctx, own, NO_PROGRAM);
}

SEC("raw_tp/follower")
int follower_raw(void *ctx)
{
	follow(ctx, &raw_follower);
	return 0;
}

SEC("tracepoint/follower")
int follower_classic(void *ctx)
{
	follow(ctx, &classic_follower);
	return 1;
}
