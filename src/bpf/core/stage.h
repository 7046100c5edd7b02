/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The task's buffer, where a call's arguments wait until it returns and leaves as one record. */
#pragma once

#include "../ring.h"
#include "../scope.h"
#include "cpu_ring.h"
#include "cpu_time.h"
#include "tally.h"
#include "waker.h"

#define CHUNK 4096
#define NAME_SIZE 256
/* Up to this fill, any one argument still fits. */
#define FILL_MARK (STAGE_SIZE - CHUNK - NAME_SIZE - 64)

static __always_inline bool send_stage(struct task_state *state, __u16 kind, bool urgent)
{
	__u64 used = state->used;

	if (used > STAGE_SIZE)
		return false;
	state->call.head.kind = kind;
	return send_record(&state->call.head, sizeof(state->call) + used, urgent);
}

static __always_inline bool send_staged(struct task_state *state, __u16 kind)
{
	return send_stage(state, kind, false);
}

static __always_inline bool send_call(struct task_state *state, bool may_use_cpu_ring)
{
	enum placement placement = may_use_cpu_ring ? place_on_cpu(state) : NOT_PLACED;

	return placement == PLACED || send_stage(state, RECORD_CALL, placement == WAKE_READER);
}

GLOBAL int send_part(struct task_state *state)
{
	__u64 time;

	if (!state)
		return 0;
	time = state->call.head.time;
	state->call.head.time = bpf_ktime_get_ns();
	if (state->broken || !send_staged(state, RECORD_PART))
		state->broken = true;
	state->call.head.time = time;
	state->call.parts++;
	state->used = 0;
	return 0;
}

static __always_inline struct augmented_arg *open_arg_if_room(struct task_state *state, __u64 tag, __u64 source)
{
	struct augmented_arg *arg;
	__u64 used = state->used;

	if (used > FILL_MARK || state->spent > CALL_BUDGET)
		return NULL;
	arg = (struct augmented_arg *)&state->stage[used];
	arg->source = (tag | state->phase) << SOURCE_BITS | (source & ((1ULL << SOURCE_BITS) - 1));
	return arg;
}

static __always_inline void make_room(struct task_state *state)
{
	if (state->used > FILL_MARK)
		send_part(state);
}

/* Starts an argument, which counts only once it is closed. NULL when the budget is spent. */
static __always_inline struct augmented_arg *open_arg(struct task_state *state, __u64 tag, __u64 source)
{
	make_room(state);
	return open_arg_if_room(state, tag, source);
}

static __always_inline void close_arg(struct task_state *state, struct augmented_arg *arg, __u32 size,
				      __s32 err)
{
	__u32 whole = sizeof(*arg) + ((size + 7) & ~7);

	arg->size = size;
	arg->err = err;
	state->used += whole;
	state->spent += whole;
}

/* Returns the cgroup's parent, or 0 at the root. */
GLOBAL __u64 add_cgroup_name(struct task_state *state, __u64 cgroup)
{
	__u64 parent = PEEK(cgroup, cgroup, self.parent);
	__u64 name = PEEK(kernfs_node, PEEK(cgroup, cgroup, kn), name);
	struct augmented_arg *arg;
	long size = 0;

	if (!state || !(arg = open_arg(state, SOURCE_CGROUP, 0)))
		return 0;
	if (parent && (size = bpf_probe_read_kernel_str(arg->payload, NAME_SIZE, (void *)name) - 1) <= 0)
		return 0;
	close_arg(state, arg, size, 0);
	return parent;
}

/* Each record has the whole path, which thus outlasts both the cgroup and any loss of records. */
static __always_inline void add_cgroup(struct task_state *state)
{
	__u64 cgroup = PEEK(css_set, PEEK(task_struct, bpf_get_current_task(), cgroups), dfl_cgrp);

	/* Large arguments must not crowd it out. */
	state->spent = 0;
#pragma nounroll
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++)
		cgroup = add_cgroup_name(state, cgroup);
}

static __always_inline void begin_call(struct task_state *state, struct pt_regs *regs, bool compat,
				       __s32 nr, __u16 flags)
{
	call_arguments(regs, compat, state->call.args);
	state->call.head.flags = flags;
	state->call.nr = nr;
	state->call.abi = call_abi(compat);
	state->call.parts = 0;
	state->used = 0;
	state->spent = 0;
	state->faulted = false;
	state->on_netlink = false;
	state->shown = false;
	await_waker(state);
	if (settings.measures_cpu_time)
		start_cpu_time(state, bpf_get_current_task_btf());
	if (settings.has_steps)
		__builtin_memcpy(state->regs, state->call.args, sizeof(state->call.args));
}

/* Descriptions in a call that the reader never gets must be sent again. */
GLOBAL int forget_fds(struct task_state *state)
{
	if (state)
		__builtin_memset(state->fd_marks, 0, sizeof(state->fd_marks));
	return 0;
}

static __always_inline void end_call(struct task_state *state, bool delivered)
{
	if (!delivered && state->fresh_fds)
		forget_fds(state);
	state->fresh_fds = false;
	state->broken = false;
	state->call.head.seq++;
}

/* A call is delivered whole or counted as lost, once. */
static __always_inline void deliver_call(struct task_state *state, struct task_struct *task, __u64 now,
					 bool may_use_cpu_ring)
{
	bool delivered;

	if (settings.measures_cpu_time)
		state->call.entry_time = now - cpu_time(state, task, now);
	if (settings.names_cgroups)
		add_cgroup(state);
	if (settings.names_wakers)
		add_waker(state);
	state->call.head.time = now;
	copy_comm(&state->call.head, task);
	delivered = !state->broken &&
		    (tally_call(state) || send_call(state, may_use_cpu_ring));
	if (!delivered)
		COUNT(lost_calls);
	end_call(state, delivered);
}
