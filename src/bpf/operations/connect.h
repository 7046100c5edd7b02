/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The outcome of a non-blocking TCP connect, which comes when its socket leaves SYN_SENT. */
#pragma once

#include "../outcome.h"
#include "stage.h"

#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_SYN_RECV 3
#define TCP_CLOSE 7
#define O_NONBLOCK 04000
#define PROTOCOL_TCP 6
#define MAX_PENDING_CONNECTS (16 * 1024)
/* Room for a socket's description and an address. */
#define MAX_CONNECT_ARGUMENTS 1024

struct sock___operations { int sk_err; } __attribute__((preserve_access_index));
struct file___operations { __u32 f_flags; } __attribute__((preserve_access_index));

struct pending_connect {
	struct pending_operation operation;
	__u32 call;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PENDING_CONNECTS);
	__type(key, __u64);
	__type(value, struct pending_connect);
} pending_connects SEC(".maps");

static __always_inline struct task_state *connecting_task(void)
{
	struct task_state *task = traced_state(bpf_get_current_task_btf());
	const struct plan *plan;

	if (!task || !task->in_call || !(plan = find_plan(task->call.abi != call_abi(false), task->call.nr)))
		return NULL;
	return plan->flags & PLAN_CONNECTS ? task : NULL;
}

/* The call has just copied its address in, so one that could not be read at its entry can be now. */
static __always_inline void add_address(struct task_state *state)
{
	__u64 address = state->call.args[1], size = state->call.args[2];
	struct augmented_arg *arg = open_arg(state, SOURCE_MEMORY, address);

	barrier_var(size);
	if (arg && size <= 128 && !bpf_probe_read_user(arg->payload, size, (void *)address))
		close_arg(state, arg, size, 0);
}

static __always_inline void begin_connect(__u64 sock, __u32 lane)
{
	struct task_state *task = connecting_task(), *state;
	struct operation_description description = { .address = sock };
	struct pending_connect pending = {};
	__u64 file, size;

	/* MPTCP's own socket closes before it has its error, so this follows the TCP socket beneath it. */
	if (!task || !totals.tracing || PEEK(sock, sock, sk_protocol) != PROTOCOL_TCP)
		return;
	file = PEEK(socket, PEEK(sock, sock, sk_socket), file);
	if (!(PEEK(file___operations, file, f_flags) & O_NONBLOCK))
		return;
	/* The other copy of this program may have done the work. */
	if (task->connected_at == task->call.entry_time)
		return;
	task->connected_at = task->call.entry_time;
	description.flags = OPERATION_IS_CONNECT;
	if (delivers_nonblocking_connects())
		description.flags |= OPERATION_FOLLOWS_CALL;
	description.call = pending.call = task->call.head.seq;
	pending.operation = (struct pending_operation){ next_serial(), task->call.head.pid,
							task->call.head.tid, description.flags };
	if (!(state = open_record(lane, &pending.operation, &description)))
		return;
	copy_comm(&state->call.head, bpf_get_current_task_btf());
	state->broken = task->broken;
	state->call.entry_time = task->call.entry_time;
	state->call.nr = task->call.nr;
	state->call.abi = task->call.abi;
	__builtin_memcpy(state->call.args, task->call.args, sizeof(state->call.args));
	size = task->used;
	barrier_var(size);
	if (size <= MAX_CONNECT_ARGUMENTS &&
	    !bpf_probe_read_kernel(&state->stage[sizeof(struct augmented_arg) + sizeof(description)], size,
				   task->stage))
		state->used += size;
	if (task->faulted)
		add_address(state);
	if (bpf_map_update_elem(&pending_connects, &sock, &pending, BPF_ANY))
		COUNT(lost_operations);
	else if (!send_operation(state, RECORD_SUBMIT))
		bpf_map_delete_elem(&pending_connects, &sock);
}

static __always_inline void end_connect(__u64 sock, bool is_established, __u32 lane)
{
	const struct pending_connect *found = bpf_map_lookup_elem(&pending_connects, &sock);
	struct operation_description description = {};
	struct task_state *state, *task;
	struct pending_connect pending;

	if (!found || !tracing())
		return;
	pending = *found;
	description.flags = OPERATION_IS_CONNECT;
	if (bpf_map_delete_elem(&pending_connects, &sock) ||
	    !(state = open_record(lane, &pending.operation, &description)))
		return;
	state->call.ret = is_established ? 0 : -(__s64)(__s32)PEEK(sock___operations, sock, sk_err);
	if (!is_established && !state->call.ret) {
		/* Either the call itself is failing, or the program has given up and closed the socket. */
		task = connecting_task();
		state->call.head.flags |= task && task->call.head.tid == pending.operation.tid &&
					  task->call.head.seq == pending.call ? FLAG_UNSEEN : FLAG_NO_RETURN;
	}
	send_operation(state, RECORD_COMPLETE);
}

static __always_inline void follow_connect(__u64 *ctx, __u32 lane, bool may_begin)
{
	int old = ctx[1], new = ctx[2];

	if (new == TCP_SYN_SENT) {
		if (may_begin)
			begin_connect(ctx[0], lane);
	} else if ((old == TCP_SYN_SENT || old == TCP_SYN_RECV) && new != TCP_SYN_RECV) {
		end_connect(ctx[0], new != TCP_CLOSE, lane);
	}
}

SEC("raw_tp/inet_sock_set_state")
int on_tcp_state(__u64 *ctx)
{
	follow_connect(ctx, LANE_CONNECT, true);
	return 0;
}

/* A softirq that interrupts the first copy skips it, and runs this one. It never begins a connect. */
SEC("raw_tp/inet_sock_set_state")
int softirq_on_tcp_state(__u64 *ctx)
{
	follow_connect(ctx, LANE_SPARE_CONNECT, false);
	return 0;
}

/* This takes its place where a task can preempt the first copy too. */
SEC("raw_tp/inet_sock_set_state")
int spare_on_tcp_state(__u64 *ctx)
{
	follow_connect(ctx, LANE_SPARE_CONNECT, true);
	return 0;
}
