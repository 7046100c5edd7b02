/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses between the programs for operations and Rust. Each type needs a line in twins.bpf.c. */
#pragma once

#include "../wire.h"

enum operation_flag {
	OPERATION_IS_CONNECT = 1,   /* of a connect call, and not of io_uring */
	OPERATION_IS_RAW = 2,       /* its arguments are the request's fields */
	OPERATION_IS_REGISTERED = 4, /* its file is a registered one, and so no descriptor */
	OPERATION_HAS_NO_FDS = 8,   /* its other descriptor, or its result, is a registered file */
	OPERATION_GOES_ON = 16,     /* more completions follow */
	OPERATION_FOLLOWS_CALL = 32, /* the record of its call is sent too, and is shown first */
	OPERATION_IS_UNPAIRED = 64, /* a completion of which only the ring and user_data are known */
	OPERATION_IS_QUIET = 128,   /* it has no completion if it succeeds */
};

/* The payload of SOURCE_OPERATION, which is the first argument of each record. */
struct operation_description {
	__u64 ring;
	__u64 user_data;
	__u64 address; /* of the kernel's request or socket */
	__u32 call; /* the number of the thread's call that began it */
	__u16 flags;
	__u8 file_argument;
	__u8 reserved;
};

enum opcode_trait {
	TRAIT_FILE = 1,
	TRAIT_OPENS = 2,
	TRAIT_CLOSES = 4,
	TRAIT_TAKES_DATA = 8,
	TRAIT_VECTOR = 16,
	TRAIT_MESSAGE = 32,
	TRAIT_SENDS_OR_RECEIVES = 64,
	TRAIT_SPLICES = 128,
	TRAIT_ACCEPTS = 256,
	TRAIT_MULTISHOT = 512,
};

/* What to do for one opcode. The second half of the table is for 32-bit programs. */
struct opcode_plan {
	__u16 entry, exit;
	__u32 traits;
	__u8 offsets[6];
	__u8 sizes[6];
	__u8 or_len; /* a bit for each argument */
	__u8 file_argument;
	__u8 is_selected;
	__u8 is_raw;
};

/* In a pending operation's flags: only its place in the map is left. */
enum pending_flag { PENDING_HAS_ENDED = 1 << 30 };

/* How the values of the maps of pending operations start. */
struct pending_operation {
	__u32 serial, pid, tid;
	__u32 flags;
};
