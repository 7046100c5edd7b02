/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses between the programs for kernel events and Rust. Each type needs a line in twins.bpf.c. */
#pragma once

#include "../wire.h"

enum event_number { NAMED_TASKS = 4, MAX_KERNEL_FRAMES = 127 };

/* Where things are in the kernel's entry for one tracepoint. An offset of 0 means none. */
struct entry_layout {
	__u16 fixed_size;
	__u16 last_locator, locator_base; /* of the last value of varying size */
	__u16 reserved;
	__u16 pids[NAMED_TASKS];
};

/* Followed by the kernel's entry. */
struct tracepoint_record {
	struct record_head head;
	__u16 index, entry_size;
	__u32 frames_size;
	char task_names[NAMED_TASKS][16];
};

enum fault_flag { FAULT_MAJOR = 1, FAULT_IN_KERNEL = 2, FAULT_OF_CODE = 4, FAULT_OF_FILE = 8 };

enum area_kind { AREA_UNKNOWN, AREA_FILE, AREA_NAMED, AREA_HEAP, AREA_STACK, AREA_ANONYMOUS };

/* Followed by names that end in NUL: the area's own, or those of its file's path, innermost first. */
struct raw_fault {
	struct record_head head;
	__u64 address, ip, file_offset;
	__u64 changed; /* as in a stack_head */
	__u32 process; /* 0 if its mappings are unknown */
	__u32 names_size;
	__u16 flags, area;
	__u32 reserved;
};

/* It comes before the stack of the call or the event that has the same `seq`. */
struct kernel_stack {
	struct record_head head;
	__u32 count;
	__u16 is_of_event;
	__u16 is_whole; /* no stack of user space follows */
	__u64 addresses[MAX_KERNEL_FRAMES];
};
