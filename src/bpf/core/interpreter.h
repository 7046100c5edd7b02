/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The plan interpreter. `other` is NULL for the current task, or a blocked task whose memory a
 * sleepable program reads. All that changes is in the task's state, so the verifier sees one step.
 */
#pragma once

#include "../ids.h"
#include "../outcome.h"
#include "descriptor.h"

#define REG_RET 6
#define PAGE_SIZE 4096

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_STEPS);
	__type(key, __u32);
	__type(value, struct step);
} plan_steps SEC(".maps");

static __always_inline const struct step *find_step(__u32 pc)
{
	return bpf_map_lookup_elem(&plan_steps, &pc);
}

static __always_inline long read_user(void *to, __u32 size, __u64 from, struct task_struct *other)
{
	from = untagged(from);
	if (other)
		return bpf_copy_from_user_task(to, size, (void *)from, other, 0);
	return bpf_probe_read_user(to, size, (void *)from);
}

/* Returns how many bytes it read, which go at least as far as the NUL if `size` allows. */
static __always_inline long read_user_string(__u8 *to, __u64 size, __u64 from, struct task_struct *other)
{
	long read;

	if (other) {
		/* No helper reads another task's string, and the next page may be unmapped. */
		__u64 in_page = PAGE_SIZE - from % PAGE_SIZE;

		if (!read_user(to, size, from, other))
			return size;
		barrier_var(in_page);
		return in_page > PAGE_SIZE ? -EFAULT : read_user(to, in_page, from, other) ?: (long)in_page;
	}
	/* One byte more, since the helper ends even a cut string with a NUL. */
	read = bpf_probe_read_user_str(to, size + 1, (void *)from);
	/* Linux 6.1 counts the NUL of every string but the empty one. */
	if (!read)
		return 1;
	return read > (long)size ? (long)size : read;
}

/* After a read of `size` bytes has failed: reads those of its first page, and returns their number. */
static __always_inline __u64 read_to_page_end(__u8 *to, __u64 size, __u64 from, struct task_struct *other)
{
	__u64 in_page = PAGE_SIZE - (from & (PAGE_SIZE - 1));

	return in_page > size || read_user(to, in_page, from, other) ? 0 : in_page;
}

/* Copies one chunk, and returns whether more remain. */
static __always_inline bool copy_bytes(struct task_state *state, __u64 address, __u64 wanted, __u32 limit,
				       struct task_struct *other)
{
	__u64 total = wanted < limit ? wanted : limit, copied = state->copied, size = total - copied;
	struct augmented_arg *arg;
	long err;

	state->copied = 0;
	if (!address || !total)
		return false;
	if (!(arg = open_arg(state, copied ? SOURCE_MORE : SOURCE_MEMORY, address)))
		return false;
	barrier_var(size);
	if (size > CHUNK)
		size = CHUNK;
	err = read_user(arg->payload, size, address + copied, other);
	if (err) {
		state->faulted = true;
		close_arg(state, arg, read_to_page_end(arg->payload, size, address + copied, other), err);
		return false;
	}
	copied += size;
	close_arg(state, arg, size, copied < wanted ? -E2BIG : 0);
	if (copied < total)
		state->copied = copied;
	return copied < total;
}

/* Takes what read_user_string returned, and fails if that did. */
static __always_inline bool close_string(struct task_state *state, struct augmented_arg *arg, long size)
{
	if (size <= 0 || size > CHUNK)
		return false;
	close_arg(state, arg, size, arg->payload[(size - 1) & (CHUNK - 1)] ? -E2BIG : 0);
	return true;
}

static __always_inline void copy_string(struct task_state *state, __u64 address, __u64 limit,
					struct task_struct *other)
{
	struct augmented_arg *arg;
	long size;

	if (!address || !(arg = open_arg(state, SOURCE_MEMORY, address)))
		return;
	barrier_var(limit);
	if (limit > CHUNK)
		limit = CHUNK;
	if (close_string(state, arg, read_user_string(arg->payload, limit, address, other)))
		return;
	state->faulted = true;
	size = read_to_page_end(arg->payload, limit, address, other);
	/* The helper may have failed only on the byte beyond the limit. */
	close_arg(state, arg, size, size == (long)limit ? -E2BIG : -EFAULT);
}

static __always_inline __u64 load_word(struct task_state *state, __u64 address, __u32 size,
				       struct task_struct *other)
{
	__u64 word = 0;

	if (read_user(&word, ((size - 1) & 7) + 1, address, other))
		state->faulted = true;
	return word;
}

/* `task` is 0 if none has the id. */
static __always_inline void close_with_name(struct task_state *state, struct augmented_arg *arg, __u64 task)
{
	struct pid_description *description = (struct pid_description *)arg->payload;

	description->pid_ns = state->inner.pid_ns;
	description->found = task != 0;
	((__u64 *)description->comm)[0] = peek_inline(FIELD_AT(task_struct, task, comm));
	((__u64 *)description->comm)[1] = peek_inline(FIELD_AT(task_struct, task, comm) + 8);
	close_arg(state, arg, sizeof(*description), 0);
}

GLOBAL int name_task(struct task_state *state, __s32 id)
{
	struct augmented_arg *arg;

	if (state && id > 0 && (arg = open_arg(state, SOURCE_PID, id)))
		close_with_name(state, arg, search_task(state, id));
	return 0;
}

static __always_inline __u64 wanted_bytes(__u64 count, const struct step *step)
{
	return (count >> 32 ? 0xffffffff : count) * step->scale + step->imm;
}

static __always_inline __u8 skipped_at_exit(const struct task_state *state)
{
	return is_error(state->call.ret) ? STEP_IF_OK : 0;
}

static __always_inline __u32 byte_limit(const struct task_state *state, const struct step *step)
{
	return state->on_netlink && step->flags & STEP_WHOLE_ON_NETLINK ? MAX_READ : step->limit;
}

static __always_inline bool passes_over_fd(const struct step *step, __u32 fd)
{
	return fd == (__u32)AT_FDCWD && step->flags & STEP_UNLESS_CWD;
}

/* Runs the step at `pc`, and returns whether the run has ended. */
static __always_inline bool run_step(struct task_state *state, struct task_struct *other)
{
	__u32 pc = state->pc;
	const struct step *step = find_step(pc);
	__u64 *a, b, operand;
	bool jump = false;

	if (!step)
		return true;
	a = &state->regs[step->a & 15];
	b = state->regs[step->b & 15];
	operand = b + step->imm;
	state->pc = pc + 1;
	if (step->flags & state->skipped) {
		if (step->op == OP_LOAD)
			*a = 0;
		return step->flags & STEP_LAST;
	}

	if (step->op == OP_FD) {
		if (passes_over_fd(step, *a + step->imm))
			return step->flags & STEP_LAST;
		/* Described as it was at entry or not at all: the call may have closed it. */
		if (!(state->skipped & STEP_OVERWRITTEN) || state->call.head.flags & FLAG_NO_ENTRY) {
			if (step->scale)
				*a = note_if_read_only(state, b);
			else
				describe_fd(state, *a + step->imm);
			if (step->limit)
				describe_chroot(state);
		}
		return step->flags & STEP_LAST;
	}
	switch (step->op) {
	case OP_BYTES:
		if (copy_bytes(state, *a, wanted_bytes(b, step), byte_limit(state, step), other)) {
			state->pc--;
			return false;
		}
		break;
	case OP_STRING:
		copy_string(state, *a, step->limit, other);
		break;
	case OP_PID:
		name_task(state, *a);
		break;
	case OP_LOAD:
		*a = b ? load_word(state, operand, step->scale, other) : 0;
		break;
	case OP_SET:
		*a = b * step->scale + step->imm;
		break;
	case OP_ADD:
		*a += b;
		break;
	case OP_SUB:
		*a -= b;
		break;
	case OP_MIN:
		*a = *a < operand ? *a : operand;
		break;
	case OP_BITS:
		*a = b >> (step->scale & 63) & step->imm;
		break;
	case OP_JUMP_EQ:
		jump = *a == operand;
		break;
	case OP_JUMP_NE:
		jump = *a != operand;
		break;
	case OP_JUMP_LT:
		jump = (__s64)*a < (__s64)operand;
		break;
	default:
		return true;
	}
	if (jump)
		state->pc = step->target;
	return !jump && step->flags & STEP_LAST;
}

GLOBAL int run_own_step(struct task_state *state)
{
	return !state || run_step(state, NULL);
}

struct run {
	struct task_state *state;
	struct task_struct *other;
};

static long next_own_step(__u32 index __attribute__((unused)), struct run *run)
{
	return run_own_step(run->state) ? 1 : 0;
}

static __always_inline void start_run(struct task_state *state, __u32 pc, __u8 phase, __u8 skipped)
{
	state->pc = pc;
	state->phase = phase;
	state->skipped = skipped;
	state->copied = 0;
}

static __always_inline void run_plan(struct task_state *state, __u32 pc, __u8 phase, __u8 skipped)
{
	struct run run = { .state = state };

	if (!settings.has_steps || !pc)
		return;
	start_run(state, pc, phase, skipped);
	/* Most plans have one step a side, and need no loop. */
	if (!run_own_step(state))
		bpf_loop(MAX_RUN, next_own_step, &run, 0);
}
