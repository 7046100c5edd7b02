/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* io_uring's requests. A submission and its completions are records of their own, which the reader joins. */
#pragma once

#include "../core/interpreter.h"
#include "../core/iterators.h"
#include "../outcome.h"
#include "known_files.h"
#include "stage.h"
#include "uring_kernel.h"
#include "uring_owner.h"

/* Bits of a pending request's flags, above those that its records have. */
#define READS_LATE (1U << 16)   /* its data is captured when it completes */
#define HAS_NO_MEMORY (1U << 17) /* its arguments do not lead to its data */
#define SELECTS_BUFFER (1U << 18)
#define IS_MULTISHOT (1U << 19)
#define IS_LOST (1U << 20)       /* its submission was, and so each of its completions is */
#define HAS_LASTING_PLACE (1U << 21)

/*
 * The kernel uses the same few addresses for its requests again and again. So this many places of
 * pending_requests outlast their request, and the next one there need not change the map.
 */
#define LASTING_PLACES 2048

struct pending_request {
	struct pending_operation operation;
	__u64 ring, user_data;
	__u64 address, task, mm;
	__u64 file;   /* what its descriptor was when it was submitted */
	__u64 vector; /* the hash of where its buffers were then */
	__u32 opcode; /* its place in opcode_plans */
	__u32 taken;  /* how many entries the kernel had taken from the queue with it */
	__u64 regs[16];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PENDING);
	__type(key, __u64);
	__type(value, struct pending_request);
} pending_requests SEC(".maps");

struct request_name {
	__u64 ring, user_data;
};

/* The pending requests of one name. With only one, the sum of their addresses is its address. */
struct namesakes {
	__u64 count, sum;
};

/* The completions of a multishot request do not name it, but for the last. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PENDING);
	__type(key, struct request_name);
	__type(value, struct namesakes);
} multishot_requests SEC(".maps");

/* The rings that targets have used. A completion can run in any task. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, __u32);
} traced_rings SEC(".maps");

/* Too large for the stack, beside the interpreter's frames. */
struct submission {
	struct submission_entry entry;
	struct pending_request pending;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, struct submission);
} submissions SEC(".maps");

static __always_inline struct pending_request *find_pending(__u64 request)
{
	struct pending_request *pending = bpf_map_lookup_elem(&pending_requests, &request);

	return pending && !(pending->operation.flags & PENDING_HAS_ENDED) ? pending : NULL;
}

static __always_inline void vacate(struct pending_request *pending, __u64 request)
{
	pending->operation.flags |= PENDING_HAS_ENDED;
	if (!(pending->operation.flags & HAS_LASTING_PLACE))
		bpf_map_delete_elem(&pending_requests, &request);
}

static __always_inline const struct opcode_plan *plan_of(const struct pending_request *pending)
{
	return bpf_map_lookup_elem(&opcode_plans, &pending->opcode);
}

static __always_inline struct task_state *open_request_record(__u32 lane, const struct pending_request *pending,
							      __u32 more_flags, __u32 call, __u8 file_argument)
{
	struct operation_description description = {
		.ring = pending->ring,
		.user_data = pending->user_data,
		.address = pending->address,
		.call = call,
		.flags = pending->operation.flags | more_flags,
		.file_argument = file_argument,
	};

	return open_record(lane, &pending->operation, &description);
}

static __always_inline void forget_request(struct pending_request *pending, __u64 request)
{
	struct namesakes *named = NULL;

	if (pending->operation.flags & IS_MULTISHOT)
		named = bpf_map_lookup_elem(&multishot_requests, &pending->ring);
	if (named) {
		__sync_fetch_and_add(&named->sum, -request);
		if (__sync_fetch_and_add(&named->count, -1) == 1)
			bpf_map_delete_elem(&multishot_requests, &pending->ring);
	}
	vacate(pending, request);
}

/* The kernel is using a request's memory again, so it ended with no completion that was seen. */
GLOBAL int end_unseen(__u64 request, __u32 lane)
{
	struct pending_request *pending = find_pending(request);
	struct task_state *state;

	if (!pending || !(state = open_request_record(lane, pending, 0, 0, 0)))
		return 0;
	state->call.head.flags |= FLAG_NO_RETURN;
	if (!(pending->operation.flags & IS_LOST))
		send_operation(state, RECORD_COMPLETE);
	forget_request(pending, request);
	return 0;
}

#define HASHED_BUFFERS 32

struct vector_hash {
	__u64 address, hash;
};

static long hash_buffer(__u32 index, struct vector_hash *vector)
{
	__u64 pair[2];

	bpf_probe_read_user(pair, sizeof(pair), (void *)vector->address + index * sizeof(pair));
	vector->hash = (vector->hash * 1000003 + pair[0]) * 1000003 + pair[1];
	return 0;
}

/* A hash of where a vector of `count` buffers, or a message, leads. */
GLOBAL __u64 vector_word(__u64 address, __u64 count, __u32 traits)
{
	struct vector_hash vector;
	__u64 pair[2];

	if (traits & TRAIT_MESSAGE) {
		/* A msghdr starts with a name and its length, which the kernel changes. */
		bpf_probe_read_user(pair, sizeof(pair), (void *)untagged(address) + 16);
		address = pair[0];
		count = pair[1];
	}
	vector = (struct vector_hash){ untagged(address), address };
	bpf_loop(count < HASHED_BUFFERS ? count : HASHED_BUFFERS, hash_buffer, &vector, 0);
	return vector.hash;
}

GLOBAL __u64 read_field(const struct submission_entry *entry, __u64 offset, __u32 size, bool or_len)
{
	__u64 value;

	barrier_var(offset);
	if (!entry || !size || offset > sizeof(*entry) - 16)
		return 0;
	value = *(const __u32 *)((const __u8 *)entry + (offset & ~3));
	if (size == 8)
		value |= (__u64)*(const __u32 *)((const __u8 *)entry + (offset & ~3) + 4) << 32;
	if (size == 2)
		value &= 0xffff;
	return !value && or_len ? entry->len : value;
}

static __always_inline __u32 flag_if(bool condition, __u32 flag)
{
	return condition ? flag : 0;
}

GLOBAL int flags_of(const struct submission_entry *entry, __u32 traits, __u64 ring)
{
	__u32 flags = 0, socket_flags;

	if (!entry)
		return 0;
	socket_flags = traits & TRAIT_SENDS_OR_RECEIVES ? entry->ioprio : 0;
	flags |= flag_if(traits & TRAIT_FILE && entry->flags & IOSQE_FIXED_FILE, OPERATION_IS_REGISTERED);
	flags |= flag_if(traits & TRAIT_CLOSES && entry->file_index, OPERATION_IS_REGISTERED);
	flags |= flag_if(traits & TRAIT_OPENS && entry->file_index, OPERATION_HAS_NO_FDS);
	flags |= flag_if(traits & TRAIT_SPLICES && entry->op_flags & SPLICE_F_FD_IN_FIXED, OPERATION_HAS_NO_FDS);
	flags |= flag_if(traits & TRAIT_MULTISHOT, IS_MULTISHOT);
	flags |= flag_if(traits & TRAIT_ACCEPTS && entry->ioprio & IORING_ACCEPT_MULTISHOT, IS_MULTISHOT);
	flags |= flag_if(socket_flags & IORING_RECV_MULTISHOT, IS_MULTISHOT);
	flags |= flag_if(entry->opcode == IORING_OP_POLL_ADD && entry->len & IORING_POLL_ADD_MULTI, IS_MULTISHOT);
	flags |= flag_if(entry->opcode == IORING_OP_TIMEOUT && entry->op_flags & IORING_TIMEOUT_MULTISHOT, IS_MULTISHOT);
	flags |= flag_if(socket_flags & (IORING_RECVSEND_BUNDLE | IORING_SEND_VECTORIZED), HAS_NO_MEMORY);
	if (entry->flags & IOSQE_BUFFER_SELECT)
		flags |= traits & (TRAIT_VECTOR | TRAIT_TAKES_DATA) ? HAS_NO_MEMORY : SELECTS_BUFFER;
	flags |= flag_if(entry->flags & IOSQE_CQE_SKIP_SUCCESS, OPERATION_IS_QUIET);
	if (traits & TRAIT_TAKES_DATA && (entry->flags & IOSQE_IO_DRAIN || PEEK(io_ring_ctx, ring, submit_state.link.head)))
		flags |= READS_LATE;
	return flags;
}

/* Starts the record of a request that is selected. False if there is none to send. */
GLOBAL int begin_request(__u64 request, __u32 lane)
{
	struct submission *submission = bpf_map_lookup_elem(&submissions, &lane);
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *owner, *state;
	struct pending_request *pending;
	const struct opcode_plan *plan;
	bool lacks_stack = false;
	__u32 flags;

	if (!totals.tracing || !submission)
		return false;
	end_unseen(request, lane);
	if (!(owner = submitting_task(task))) {
		if (task->flags & PF_IO_WORKER && has_chosen_thread(task) && selected_plan(PEEK(io_kiocb, request, opcode)))
			__sync_fetch_and_add(&totals.polled_left_out, 1);
		return false;
	}
	pending = &submission->pending;
	pending->task = bpf_get_current_task();
	/* Under -k, a stack that did not fit costs the request, and not the call that submits it. */
	if (owner->task == pending->task) {
		lacks_stack = owner->broken;
		owner->broken = false;
	}
	pending->ring = PEEK(io_kiocb, request, ctx);
	pending->taken = PEEK(io_ring_ctx, pending->ring, cached_sq_head);
	if (!read_submission(&submission->entry, request, pending->ring, pending->taken)) {
		COUNT(lost_operations);
		return false;
	}
	pending->opcode = opcode_place(submission->entry.opcode, task, owner);
	if (!(plan = selected_plan(pending->opcode)))
		return false;

	pending->user_data = submission->entry.user_data;
	pending->address = request;
	pending->mm = (__u64)task->mm;
	flags = flags_of(&submission->entry, plan->traits, pending->ring);
	pending->operation = (struct pending_operation){
		.serial = next_serial(),
		.pid = owner->call.head.pid,
		.tid = owner->task == pending->task ? owner->call.head.tid : (__u32)tid_in_ns(pending->task, settings.pid_ns),
		.flags = flags | plan->is_raw * OPERATION_IS_RAW,
	};
	if (!bpf_map_lookup_elem(&traced_rings, &pending->ring))
		bpf_map_update_elem(&traced_rings, &pending->ring, &flags, BPF_ANY);
	if (!(state = open_request_record(lane, pending, 0, owner->call.head.seq, plan->file_argument)))
		return false;
	for (int i = 0; i < 6; i++)
		state->call.args[i] = read_field(&submission->entry, plan->offsets[i], plan->sizes[i], plan->or_len >> i & 1);
	if (plan->traits & TRAIT_CLOSES && submission->entry.file_index)
		state->call.args[0] = submission->entry.file_index - 1;
	__builtin_memcpy(state->regs, state->call.args, sizeof(state->call.args));
	pending->file = plan->traits & TRAIT_FILE && !(flags & OPERATION_IS_REGISTERED) ?
				file_of_fd(pending->task, submission->entry.fd) : 0;
	pending->vector = plan->traits & TRAIT_VECTOR ? vector_word(state->regs[1], state->regs[2], plan->traits) : 0;
	state->task = pending->task;
	state->broken = lacks_stack;
	state->call.nr = submission->entry.opcode;
	state->call.abi = call_abi(false);
	copy_comm(&state->call.head, task);
	return true;
}

GLOBAL int send_request(__u64 request, __u32 lane)
{
	struct pending_request *kept = bpf_map_lookup_elem(&pending_requests, &request);
	struct submission *submission = bpf_map_lookup_elem(&submissions, &lane);
	struct task_state *state = bpf_map_lookup_elem(&operation_stages, &lane);
	struct namesakes *named, first;
	bool is_sent;

	if (!submission || !state)
		return 0;
	if (kept) {
		/* Any other place went with its last request. */
		submission->pending.operation.flags |= HAS_LASTING_PLACE;
		__builtin_memcpy(kept, &submission->pending, __builtin_offsetof(struct pending_request, regs));
	} else {
		if (totals.request_places < LASTING_PLACES) {
			__sync_fetch_and_add(&totals.request_places, 1);
			submission->pending.operation.flags |= HAS_LASTING_PLACE;
		}
		bpf_map_update_elem(&pending_requests, &request, &submission->pending, BPF_ANY);
		if (!(kept = bpf_map_lookup_elem(&pending_requests, &request))) {
			__sync_fetch_and_add(&totals.lost_operations, 1);
			return 0;
		}
	}
	__builtin_memcpy(kept->regs, state->call.args, sizeof(state->call.args));
	__builtin_memcpy(&kept->regs[8], &state->regs[8], 8 * sizeof(__u64));
	state->call.entry_time = 0;
	is_sent = send_operation(state, RECORD_SUBMIT);
	if (!(kept->operation.flags & IS_MULTISHOT)) {
		if (!is_sent)
			vacate(kept, request);
		return 0;
	}
	kept->operation.flags |= !is_sent * IS_LOST;
	if ((named = bpf_map_lookup_elem(&multishot_requests, &kept->ring))) {
		__sync_fetch_and_add(&named->count, 1);
		__sync_fetch_and_add(&named->sum, request);
	} else {
		first.count = 1;
		first.sum = request;
		bpf_map_update_elem(&multishot_requests, &kept->ring, &first, BPF_ANY);
	}
	return 0;
}

/* No reader keeps what a lane has described, so each record describes its descriptors anew. */
static __always_inline void run_operation_plan(struct task_state *state, __u32 pc, __u8 phase, __u8 skipped)
{
	if (!pc)
		return;
	state->plain_root = 0;
	forget_fds(state);
	run_plan(state, pc, phase, skipped);
}

static __always_inline void submit(__u64 request)
{
	__u32 lane = LANE_SUBMIT;
	struct submission *submission = bpf_map_lookup_elem(&submissions, &lane);
	struct task_state *state = bpf_map_lookup_elem(&operation_stages, &lane);
	const struct opcode_plan *plan;

	if (!submission || !state || !begin_request(request, lane) || !(plan = plan_of(&submission->pending)))
		return;
	/* A plan does not follow a null pointer. */
	if (submission->pending.operation.flags & (READS_LATE | HAS_NO_MEMORY))
		state->regs[1] = 0;
	run_operation_plan(state, describe_first_file(state, plan->entry), 0, 0);
	if (state->faulted && plan->traits & TRAIT_TAKES_DATA)
		submission->pending.operation.flags |= READS_LATE;
	send_request(request, lane);
}

/* Of a completion that does not name its request. The reader looks for that by its user_data. */
GLOBAL int send_unpaired(const struct completion_entry *entry, __u64 ring, __u32 lane)
{
	struct operation_description description = { .ring = ring, .flags = OPERATION_IS_UNPAIRED };
	struct pending_operation nobody = {};
	struct task_state *state;

	if (!entry || entry->flags & IORING_CQE_F_NOTIF || !tracing() || !bpf_map_lookup_elem(&traced_rings, &ring))
		return 0;
	description.user_data = entry->user_data;
	description.flags |= flag_if(entry->flags & IORING_CQE_F_MORE, OPERATION_GOES_ON);
	if (!(state = open_record(lane, &nobody, &description)))
		return 0;
	state->call.ret = entry->res;
	send_operation(state, RECORD_COMPLETE);
	return 0;
}

/* The kernel cancels what is left when a ring or its task goes, and the program never sees that. */
static __always_inline bool is_abandoned(const struct pending_request *pending, __s32 result)
{
	return result == -ECANCELED && (PEEK(io_ring_ctx, pending->ring, refs.percpu_count_ptr) & PERCPU_REF_DEAD ||
					PEEK(task_struct, pending->task, flags) & PF_EXITING);
}

/* Whether the request's arguments still lead to its data, in the memory that can be read now. */
GLOBAL int can_read_data(const struct pending_request *pending, __u32 traits)
{
	if (!pending || pending->operation.flags & HAS_NO_MEMORY ||
	    (__u64)((struct task_struct *)bpf_get_current_task_btf())->mm != pending->mm)
		return false;
	return !(traits & TRAIT_VECTOR) || vector_word(pending->regs[1], pending->regs[2], traits) == pending->vector;
}

static __always_inline void capture_at_completion(struct task_state *state, const struct pending_request *pending,
						  __u64 request, __u32 completion_flags)
{
	const struct opcode_plan *plan = plan_of(pending);
	__u64 file = PEEK(io_kiocb, request, file);

	if (!plan || !settings.has_steps)
		return;
	state->task = pending->task;
	__builtin_memcpy(state->regs, pending->regs, sizeof(state->regs));
	state->regs[REG_RET] = state->call.ret;
	if (pending->operation.flags & SELECTS_BUFFER && completion_flags & IORING_CQE_F_BUFFER) {
		state->call.args[1] = state->regs[1] = chosen_buffer(request, plan->traits & TRAIT_SENDS_OR_RECEIVES);
		/* With no size, it takes whatever the buffer holds. */
		state->call.args[2] = state->regs[2] = state->regs[2] ?: (__u64)state->call.ret;
	}
	/* Only now is a registered file known, or one that an earlier request of a link has opened. */
	if (plan->traits & TRAIT_FILE && file && file != pending->file)
		describe_anew(state, state->regs[plan->file_argument & 7], FIELD_AT(file, file, f_path));
	if (!can_read_data(pending, plan->traits))
		return;
	if (pending->operation.flags & READS_LATE)
		run_operation_plan(state, plan->entry, 0, STEP_OVERWRITTEN);
	run_operation_plan(state, plan->exit, SOURCE_AT_EXIT, skipped_at_exit(state));
}

static __always_inline void complete(__u64 ring, __u64 request, const struct completion_entry *entry)
{
	struct request_name name = { ring, entry->user_data };
	struct pending_request *pending;
	bool goes_on = !request;
	struct task_state *state;
	const struct namesakes *multishot;

	/* This only says that the buffer of a send without copying is free again. */
	if (entry->flags & IORING_CQE_F_NOTIF)
		return;
	if (goes_on) {
		/* Others are messages from another ring, and the like. */
		if (!(entry->flags & IORING_CQE_F_MORE))
			return;
		if (!(multishot = bpf_map_lookup_elem(&multishot_requests, &name))) {
			/* It can be of a request that is not decoded, and all of those are selected together. */
			if (selected_plan(IORING_OP_NOP))
				send_unpaired(entry, ring, LANE_COMPLETE);
			return;
		}
		if (multishot->count != 1) {
			/* Nothing tells whose it is, and a guess would show the wrong file and data. */
			if (tracing())
				COUNT(lost_operations);
			return;
		}
		request = multishot->sum;
	}
	pending = find_pending(request);
	if (!pending || pending->ring != ring || !tracing())
		return;
	if (!(state = open_request_record(LANE_COMPLETE, pending, goes_on * OPERATION_GOES_ON, 0, 0)))
		return;
	state->call.ret = entry->res;
	__builtin_memcpy(state->call.args, pending->regs, sizeof(state->call.args));
	if (is_abandoned(pending, entry->res))
		state->call.head.flags |= FLAG_SNAPSHOT;
	else
		capture_at_completion(state, pending, request, entry->flags);
	/* The last completion of a request that is lost was counted with its submission. */
	if (!(pending->operation.flags & IS_LOST))
		send_operation(state, RECORD_COMPLETE);
	else if (goes_on)
		COUNT(lost_operations);
	if (!goes_on)
		forget_request(pending, request);
}

/* A request that is refused has a completion and no submission. Its pointers may be why. */
static __always_inline void refuse(__u64 request)
{
	const struct pending_request *pending = find_pending(request);
	__u64 ring = PEEK(io_kiocb, request, ctx);

	/* On older kernels, a request in a link can be refused just after its submission. */
	if (pending && pending->ring == ring && pending->taken == PEEK(io_ring_ctx, ring, cached_sq_head))
		return;
	if (begin_request(request, LANE_REFUSE))
		send_request(request, LANE_REFUSE);
}
