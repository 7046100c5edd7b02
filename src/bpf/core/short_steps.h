/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The plans of the busiest calls need only a descriptor or a task that is known already, and one buffer
 * or string. The programs at entry and exit take those steps themselves, which spares them the way to the
 * follower. A step that needs more is left untouched, and the follower goes on from there.
 */
#pragma once

#include "interpreter.h"

#define DEFAULT_STRING_SIZE 32

static __always_inline bool took_fd_step(struct task_state *state, const struct step *step)
{
	__u32 fd = state->regs[step->a & 15] + step->imm;
	struct marking walk;
	enum fd_news news;
	__u64 file;

	if (step->op != OP_FD || step->scale)
		return false;
	if (!(file = file_of_fd(state->task, fd)))
		return passes_over_fd(step, fd);
	climb_to_root_of(&walk.at, PEEK_INLINE(task_struct, state->task, fs));
	if (step->limit && state->plain_root != root_identity(&walk.at))
		return false;
	news = news_of_fd(state, &walk, fd, file, FIELD_AT(file, file, f_path), true);
	return news == FD_IS_LEFT_OUT || (news == FD_IS_THE_SAME && say_same_fd(state, fd));
}

/* A hardened kernel checks the target of each copy, which is quickest for one on the stack. */
static __always_inline long read_bytes(__u8 *to, __u64 size, __u64 address)
{
	__u64 few[DEFAULT_STRING_SIZE / 8] = {};
	long err;

	if (size > sizeof(few))
		return read_user(to, size, address, NULL);
	err = read_user(few, size, address, NULL);
	__builtin_memcpy(__builtin_assume_aligned(to, 8), few, sizeof(few));
	return err;
}

static __always_inline bool took_bytes_step(struct task_state *state, const struct step *step)
{
	__u64 address = state->regs[step->a & 15], wanted = wanted_bytes(state->regs[step->b & 15], step);
	__u64 size = wanted < step->limit ? wanted : step->limit;
	struct augmented_arg *arg;

	if (step->op != OP_BYTES || state->on_netlink)
		return false;
	if (!address || !size)
		return true;
	barrier_var(size);
	if (size > CHUNK || !(arg = open_arg_if_room(state, SOURCE_MEMORY, address)) ||
	    read_bytes(arg->payload, size, address))
		return false;
	close_arg(state, arg, size, size < wanted ? -E2BIG : 0);
	return true;
}

static __always_inline bool took_string_step(struct task_state *state, const struct step *step)
{
	__u64 address = state->regs[step->a & 15], limit = step->limit;
	struct augmented_arg *arg;

	if (step->op != OP_STRING || !address || !(arg = open_arg_if_room(state, SOURCE_MEMORY, address)))
		return false;
	barrier_var(limit);
	if (limit > CHUNK)
		limit = CHUNK;
	return close_string(state, arg, read_user_string(arg->payload, limit, address, NULL));
}

static __always_inline bool took_pid_step(struct task_state *state, const struct step *step)
{
	__s32 id = state->regs[step->a & 15];
	struct augmented_arg *arg;
	__u64 task;

	if (step->op != OP_PID || id <= 0 || !(task = last_named_task(state, id)) ||
	    !(arg = open_arg_if_room(state, SOURCE_PID, id)))
		return false;
	close_with_name(state, arg, task);
	return true;
}

/* Returns the step at which the follower has to go on, or 0 if the plan has ended. */
static __always_inline __u32 take_short_entry_steps(struct task_state *state, __u32 pc)
{
	const struct step *step = find_step(pc);

	state->phase = 0;
	if (step && took_fd_step(state, step)) {
		if (step->flags & STEP_LAST)
			return 0;
		step = find_step(++pc);
	}
	if (!step || !(took_bytes_step(state, step) || took_string_step(state, step)))
		return pc;
	return step->flags & STEP_LAST ? 0 : pc + 1;
}

/* Returns whether that was the whole plan. If not, nothing has been done. */
static __always_inline bool took_short_exit_step(struct task_state *state, __u32 pc)
{
	const struct step *step = find_step(pc);

	if (!step || !(step->flags & STEP_LAST))
		return false;
	state->phase = SOURCE_AT_EXIT;
	return step->flags & skipped_at_exit(state) || took_bytes_step(state, step) || took_pid_step(state, step);
}
