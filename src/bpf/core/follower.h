/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The way to the follower, the one program that runs plans. Start-up pays the verifier for each copy of
 * the interpreter, so the programs for syscalls and for io_uring reach that one by a tail call.
 */
#pragma once

#include "../shared.h"

#define BPF_MAP_TYPE_PROG_ARRAY 3

enum { FOLLOWER, NO_PROGRAM };

/* A tail call needs a program of its own type, so there is a follower for each. */
struct follower_map {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, NO_PROGRAM + 1);
	__type(key, __u32);
	__type(value, __u32);
} raw_follower SEC(".maps"), classic_follower SEC(".maps");
