/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The programs on io_uring's tracepoints, which only hand their arguments over to the follower. */
#pragma once

#include "../core/follower.h"
#include "uring.h"

struct handover {
	__u64 task; /* that is handing over now, or 0 */
	__u64 ring, request;
	struct completion_entry entry;
};

/* By lane. The kernel runs no program twice at once on a CPU, so each has its place to itself. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, LANE_COMPLETE + 1);
	__type(key, __u32);
	__type(value, struct handover);
} handovers SEC(".maps");

static __always_inline void hand_over(void *ctx, struct follower_map *to, __u32 lane, __u64 ring,
				      __u64 request, const struct completion_entry *entry)
{
	struct handover *handover = bpf_map_lookup_elem(&handovers, &lane);

	if (!handover || !tracing())
		return;
	handover->ring = ring;
	handover->request = request;
	if (entry)
		handover->entry = *entry;
	handover->task = bpf_get_current_task();
	bpf_tail_call(ctx, to, FOLLOWER);
}

static __always_inline struct handover *take_over(__u32 lane, __u64 task)
{
	struct handover *handover = bpf_map_lookup_elem(&handovers, &lane);

	if (!handover || handover->task != task)
		return NULL;
	handover->task = 0;
	return handover;
}

/*
 * False if nothing was handed over. A completion is looked for first, since it alone could have
 * interrupted another program in the same task.
 */
static __always_inline bool follow_request(void)
{
	__u64 task = bpf_get_current_task();
	struct handover *handover;

	if ((handover = take_over(LANE_COMPLETE, task)))
		complete(handover->ring, handover->request, &handover->entry);
	else if ((handover = take_over(LANE_SUBMIT, task)))
		submit(handover->request);
	else if ((handover = take_over(LANE_REFUSE, task)))
		refuse(handover->request);
	return handover;
}

SEC("raw_tp/io_uring_submit_req")
int submit_raw(__u64 *ctx)
{
	hand_over(ctx, &raw_follower, LANE_SUBMIT, 0, ctx[0], NULL);
	return 0;
}

SEC("tracepoint/io_uring/io_uring_submit_req")
int submit_classic(struct trace_event_raw_io_uring_complete *ctx)
{
	hand_over(ctx, &classic_follower, LANE_SUBMIT, 0, (__u64)ctx->req, NULL);
	return 1;
}

SEC("raw_tp/io_uring_complete")
int complete_raw(__u64 *ctx)
{
	struct completion_entry entry;

	if (settings.completes_by_entry) {
		__u64 result_and_flags = peek_inline(ctx[2] + 8);

		entry = (struct completion_entry){ peek_inline(ctx[2]), result_and_flags, result_and_flags >> 32 };
	} else {
		entry = (struct completion_entry){ ctx[2], ctx[3], ctx[4] };
	}
	hand_over(ctx, &raw_follower, LANE_COMPLETE, ctx[0], ctx[1], &entry);
	return 0;
}

SEC("tracepoint/io_uring/io_uring_complete")
int complete_classic(struct trace_event_raw_io_uring_complete *ctx)
{
	struct completion_entry entry = { ctx->user_data, ctx->res, ctx->cflags };

	hand_over(ctx, &classic_follower, LANE_COMPLETE, (__u64)ctx->ctx, (__u64)ctx->req, &entry);
	return 1;
}

SEC("raw_tp/io_uring_req_failed")
int refuse_raw(__u64 *ctx)
{
	hand_over(ctx, &raw_follower, LANE_REFUSE, 0, ctx[1], NULL);
	return 0;
}

/* Refusals are too rare for a classic tracepoint, which is slow to close. */
SEC("raw_tp/io_uring_req_failed")
int refuse_beside_classic(__u64 *ctx)
{
	refuse(ctx[1]);
	return 0;
}

SEC("raw_tp/io_uring_cqe_overflow")
int on_overflow(__u64 *ctx)
{
	struct completion_entry entry = { ctx[1], ctx[2], ctx[3] };

	send_unpaired(&entry, ctx[0], LANE_OVERFLOW);
	return 0;
}
