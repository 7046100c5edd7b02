/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a task's state keeps of the wake-ups of its call. */
#pragma once

#include "records.h"

struct wake_state {
	struct waker_description waker;
	__u32 call;           /* one more than the number of the call that `waker` belongs to */
	__u32 entry_sleeps;   /* the task's count of voluntary switches when its call began */
	__u32 known_sleeps;   /* that count, as far as the wake-ups that were seen explain it */
	__u32 was_interruptible;
};
