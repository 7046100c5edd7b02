/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses between these programs and src/why. */
#pragma once

#include "../wire.h"

enum why_flag {
	WHY_STOP = 1,
	WHY_STOPPED = 2,
	WHY_NO_LOG = 4,
	WHY_THINNED = 8,
	WHY_OVERFLOWED = 16,
	WHY_ENTRY_SKIPPED = 32,   /* a function returned that was not seen to start */
	WHY_UNWATCHED_SLICE = 64, /* the task had a whole time slice in which no probe ran */
	WHY_PREEMPTED = 128,      /* the task was switched out while its snapshot was taken */
	WHY_STOP_MAY_BE_LATE = 256,
};

enum why_number {
	/* A probe's cookie is its function's number, and this bit if a syscall starts there. */
	COOKIE_ENTRY_POINT = 0x10000,
	MAX_SLICES = 24,
};

/* Followed by what the engine adds, which also decides what `count` counts. */
struct failure_record {
	struct record_head head;
	__u32 occurrence;
	__u32 flags;
	__u32 cpu;
	__u32 count;
};

struct logged_call {
	__u64 value;
	__u32 function;
	__u16 depth;
	__u16 returned;
};

struct slice {
	__u32 cpu;
	__u32 number;
};

struct past_slices {
	__u64 count;
	struct slice latest[MAX_SLICES]; /* a ring */
};
