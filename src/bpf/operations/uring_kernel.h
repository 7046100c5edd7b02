/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* io_uring's types and constants, and where the request that is being submitted came from. */
#pragma once

#include "../peek.h"

#define IORING_SETUP_SQE128 (1U << 10)
#define IORING_SETUP_NO_SQARRAY (1U << 16)
#define IOSQE_FIXED_FILE 1
#define IOSQE_IO_DRAIN 2
#define IOSQE_BUFFER_SELECT 32
#define IOSQE_CQE_SKIP_SUCCESS 64
#define IORING_ACCEPT_MULTISHOT 1
#define IORING_RECV_MULTISHOT 2
#define IORING_RECVSEND_BUNDLE 16
#define IORING_SEND_VECTORIZED 32
#define IORING_CQE_F_BUFFER 1
#define IORING_CQE_F_MORE 2
#define IORING_CQE_F_NOTIF 8
#define IORING_OP_NOP 0
#define IORING_OP_POLL_ADD 6
#define IORING_OP_TIMEOUT 11
#define IORING_POLL_ADD_MULTI 1
#define IORING_TIMEOUT_MULTISHOT 64
#define SPLICE_F_FD_IN_FIXED (1U << 31)
#define PERCPU_REF_DEAD 2
#define ECANCELED 125

/* The layout of these two is the kernel's promise to programs. */
struct submission_entry {
	__u8 opcode, flags;
	__u16 ioprio;
	__s32 fd;
	__u64 off, addr;
	__u32 len, op_flags;
	__u64 user_data;
	__u16 buf_index, personality;
	__u32 file_index;
	__u64 addr3, padding;
};

struct completion_entry {
	__u64 user_data;
	__s32 res;
	__u32 flags;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct percpu_ref { unsigned long percpu_count_ptr; };
struct io_submit_link { void *head; };
struct io_submit_state { struct io_submit_link link; };
struct io_ring_ctx {
	__u32 flags, cached_sq_head, sq_entries;
	__u32 *sq_array;
	void *sq_sqes;
	struct percpu_ref refs;
	struct io_submit_state submit_state;
};
struct io_cqe { __u64 user_data; };
struct io_kiocb { struct file *file; __u8 opcode; struct io_cqe cqe; struct io_ring_ctx *ctx; void *async_data; };
struct io_rw { __u64 addr; };
struct io_sr_msg { void *buf; };
struct iov_iter { void *ubuf; };
struct msghdr { struct iov_iter msg_iter; };
struct io_async_msghdr { struct msghdr msg; };
/* The record of a submission starts in the same way. */
struct trace_event_raw_io_uring_complete { void *ctx, *req; __u64 user_data; int res; __u32 cflags; };

#pragma clang attribute pop

/*
 * The kernel has just taken the request's entry from the queue. One of 128 bytes in a mixed ring
 * takes two places.
 */
GLOBAL int read_submission(struct submission_entry *entry, __u64 request, __u64 ring, __u32 head)
{
	__u32 flags = PEEK(io_ring_ctx, ring, flags);
	__u32 mask = PEEK(io_ring_ctx, ring, sq_entries) - 1;

	if (!entry)
		return false;
#pragma nounroll
	for (int back = 1; back <= 2; back++) {
		__u64 place = (head - back) & mask;

		/* The array may end at a page's end, so the word that is read ends with the place. */
		if (!(flags & IORING_SETUP_NO_SQARRAY))
			place = peek(PEEK(io_ring_ctx, ring, sq_array) + place * 4 - 4) >> 32 & mask;
		if (flags & IORING_SETUP_SQE128)
			place *= 2;
		if (!bpf_probe_read_kernel(entry, sizeof(*entry),
					   (void *)PEEK(io_ring_ctx, ring, sq_sqes) + place * sizeof(*entry)) &&
		    entry->user_data == PEEK(io_kiocb, request, cqe.user_data))
			return true;
	}
	return false;
}

/* The buffer that the kernel took from a group for a request, or 0. */
GLOBAL __u64 chosen_buffer(__u64 request, bool receives)
{
	__u64 message = PEEK(io_kiocb, request, async_data);

	if (!receives)
		return PEEK(io_rw, request, addr);
	return PEEK(io_sr_msg, request, buf) ?: message ? PEEK(io_async_msghdr, message, msg.msg_iter.ubuf) : 0;
}
