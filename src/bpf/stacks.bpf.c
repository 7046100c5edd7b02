/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel side of -k: before each delivered call, a record from which its stack can be named. */

#include "operations/uring_kernel.h"
#include "operations/uring_owner.h"
#include "outcome.h"
#include "stacks/events.h"
#include "stacks/native.h"
#include "stacks/python.h"
#include "stacks/renewal.h"

/* Returns whether it was sent. */
GLOBAL int send_stack(__u32 flags)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct space *space = known_space(bpf_get_current_task());
	struct task_state *state = find_state(task);
	struct scratch *scratch = get_scratch();
	struct stack_head *stack;
	__u64 size;
	bool is_sent;

	if (!state || !scratch)
		return 0;
	/* On BTF tracepoints, a syscall program may have been interrupted while it was using this. */
	if (__sync_lock_test_and_set(&scratch->in_use, true))
		return false;
	fill_head(&scratch->record.head, RECORD_STACK, state, task);
	if (flags & STACK_OF_EVENT)
		scratch->record.head.seq = state->events;
	scratch->used = 0;
	stack = &scratch->record.stack;
	stack->process = current_process();
	stack->python_frames = stack->links = 0;
	__builtin_memset(stack->pieces, 0, sizeof(stack->pieces));
	stack->goroutine_sp = 0;
	read_registers(stack, task, &scratch->regs);
	stack->flags |= flags;
	if (space && !space->lost) {
		stack->changed = space->changed;
		capture_python(scratch, space, &state->python_thread);
		if (UNWINDS_32_BIT || !(stack->flags & STACK_IS_32_BIT)) {
			if (stack_settings.frame_pointers)
				capture_links(scratch);
			capture_memory(scratch, &state->go_thread);
		}
	} else {
		stack->flags |= STACK_MAPPINGS_LOST;
	}
	size = sizeof(struct record_head) + sizeof(*stack) + at_most(scratch->used, MAX_STACK_DATA);
	is_sent = send_record(&scratch->record.head, size, false);
	barrier();
	scratch->in_use = false;
	return is_sent;
}

/* If the ring is full the call counts as lost, so none is shown without its stack. */
static __always_inline void send_call_stack(void *ctx, struct task_state *state)
{
	if (stack_settings.has_kernel_frames)
		send_kernel_stack(ctx, state, false, false);
	if (!send_stack(stack_settings.has_kernel_frames ? STACK_AFTER_KERNEL : 0))
		state->broken = true;
}

/* The outcome of a connect takes its call's stack, which is not sent at the exit if a filter drops the call. */
static __always_inline bool connects_unseen(bool compat, __s32 nr)
{
	const struct plan *plan;

	return !delivers_nonblocking_connects() && (plan = find_plan(compat, nr)) && plan->flags & PLAN_CONNECTS;
}

/* If a filter drops the call later, the reader drops its frames. */
static __always_inline void stack_at_entry(void *ctx, struct pt_regs *regs __attribute__((unused)), long nr)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool compat = in_compat_call(task);
	struct task_state *state;
	struct plan *plan;

	if (!(leaves_stack(compat, nr) || connects_unseen(compat, nr)) || !(state = traced_state(task)) || !tracing())
		return;
	plan = find_plan(compat, nr);
	if (plan && plan->flags & PLAN_SELECTED && in_scope(state->task))
		send_call_stack(ctx, state);
}
SYSCALL_PROGRAM(sys_enter, stack_at_entry)

/* One stack serves all the requests of an io_uring_enter. A thread that polls a queue has none. */
static __always_inline void stack_at_submission(__u64 request)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state;

	if (task->flags & PF_IO_WORKER || !(state = submitting_task(task)) || state->has_submitted || !tracing())
		return;
	if (!selected_plan(opcode_place(PEEK(io_kiocb, request, opcode), task, state)))
		return;
	if (!send_stack(0))
		state->broken = true;
	state->has_submitted = !state->broken;
}

SEC("raw_tp/io_uring_submit_req")
int submission_stack_raw(__u64 *ctx)
{
	stack_at_submission(ctx[0]);
	return 0;
}

SEC("tracepoint/io_uring/io_uring_submit_req")
int submission_stack_classic(struct trace_event_raw_io_uring_complete *ctx)
{
	stack_at_submission((__u64)ctx->req);
	return 1;
}

GLOBAL int end_submissions(bool compat, __s32 nr)
{
	struct task_state *state = traced_state(bpf_get_current_task_btf());
	const struct plan *plan = find_plan(compat, nr);

	if (!state || !plan || !state->has_submitted)
		return 0;
	state->has_submitted = false;
	/* A call that is not selected has no number of its own, and the next one must not get its stack. */
	if (!(plan->flags & PLAN_SELECTED))
		state->call.head.seq++;
	return 0;
}

static __always_inline void stack_at_exit(void *ctx, struct pt_regs *regs, long ret)
{
	bool compat = in_compat_call(bpf_get_current_task_btf());
	struct task_state *state = stack_settings.unwinds ? delivered_call(regs, ret) : NULL;

	if (!ret && role_of(compat, call_number(regs)) == ROLE_EXECS)
		follow_exec();
	if ((call_number(regs) & ~X32_FIRST_NUMBER) == IO_URING_ENTER)
		end_submissions(compat, call_number(regs));
	if (state && !(state->in_call && leaves_stack(state->call.abi == call_abi(true), state->call.nr)))
		send_call_stack(ctx, state);
	ret = widen_result(ret, compat);
	if (is_error(ret))
		return;
	follow_new_memory(regs, compat, ret);
	follow_call(regs, compat, ret);
}
SYSCALL_PROGRAM(sys_exit, stack_at_exit)

/* Lists the threads that are inside a call, whose stacks the reader then copies itself. */
SEC("iter/task")
int list_blocked(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct blocked_thread thread = {};
	struct user_registers regs;
	struct task_state *state;
	struct space *space;
	__u64 address;

	if (!task || !(state = traced_state(task)))
		return 0;
	address = address_of(task);
	/* First, so that if the thread runs during the rest, the reader can tell. */
	thread.switches = PEEK(task_struct___stacks, address, nvcsw) + PEEK(task_struct___stacks, address, nivcsw);
	if (!inside_call((struct pt_regs *)bpf_task_pt_regs(task)) || !read_registers(&thread.stack, task, &regs))
		return 0;
	thread.stack.process = task->tgid;
	if ((space = find_space(thread.stack.process)) && !space->lost)
		thread.stack.changed = space->changed;
	else
		thread.stack.flags |= STACK_MAPPINGS_LOST;
	thread.first_stack = first_stack(address);
	thread.thread_pointer = thread_pointer(address);
	thread.tid = state->call.head.tid;
	thread.seq = state->call.head.seq;
	bpf_seq_write(((struct bpf_iter__task___stacks *)ctx)->meta->seq, &thread, sizeof(thread));
	return 0;
}
