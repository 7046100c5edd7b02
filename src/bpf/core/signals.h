/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Signals, as a ptrace tracer would see them, though the kernel takes short cuts without one. */
#pragma once

#include "../ids.h"
#include "../ring.h"
#include "../scope.h"
#include "job_control.h"

#define TRACE_SIGNAL_DELIVERED 0
#define TRACE_SIGNAL_IGNORED 1
#define SEND_SIG_NOINFO 0
#define SEND_SIG_PRIV 1
#define SI_KERNEL 0x80

struct short_siginfo {
	__s32 signo, errno, code, reserved;
	__u32 pid, uid;
	__u64 rest[3];
};

/* A sender may pass a token in place of the information, which the kernel then fills in. */
static __always_inline void read_info(struct short_siginfo *out, int signal, __u64 info,
				      const struct task_state *receiver)
{
	if (!bpf_probe_read_kernel(out, sizeof(*out), (void *)info))
		return;
	out->signo = signal;
	if (info == SEND_SIG_PRIV) {
		out->code = SI_KERNEL;
	} else if (info == SEND_SIG_NOINFO) {
		out->pid = pid_in_ns(bpf_get_current_task(), receiver->inner.pid_ns);
		out->uid = bpf_get_current_uid_gid();
	}
}

static __always_inline void send_signal(struct signal_record *record, struct task_state *state,
					struct task_struct *task)
{
	if (!in_scope(state->task))
		return;
	fill_head(&record->head, RECORD_SIGNAL, state, task);
	send_event(&record->head, sizeof(*record), false);
}

/* Runs in the sender. An ignored signal ends here, and a fatal one goes on as SIGKILL. */
SEC("tp_btf/signal_generate")
int on_signal_sent(__u64 *ctx)
{
	struct task_struct *task = (void *)ctx[2];
	struct task_state *state = find_state(task);
	int signal = ctx[0], result = ctx[4];
	struct signal_record record;
	bool exiting;

	if (!state || signal == SIGKILL)
		return 0;
	exiting = task->signal->flags & SIGNAL_GROUP_EXIT;
	read_info((void *)record.info, signal, address_of((void *)ctx[1]), state);
	if (result == TRACE_SIGNAL_IGNORED && !exiting && state->mode == TASK_TRACED) {
		send_signal(&record, state, task);
	} else if (result == TRACE_SIGNAL_DELIVERED && exiting) {
		/* Kept until the task acts on it, so that it follows the call that it interrupts. */
		__builtin_memcpy(state->fatal_signal, record.info, sizeof(record.info));
		state->has_fatal_signal = true;
	}
	return 0;
}

SEC("tp_btf/signal_deliver")
int on_signal(__u64 *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = traced_state(task);
	struct signal_record record;
	int signal = ctx[0];

	if (!state)
		return 0;
	if (signal == SIGKILL) {
		struct task_state *addressee = state;

		/* A signal for the process goes by its leader, even one that has exited. */
		if (!state->has_fatal_signal) {
			addressee = find_state(task->group_leader);
			if (!addressee || !(task->group_leader->flags & PF_EXITING))
				return 0;
		}
		if (!__sync_lock_test_and_set(&addressee->has_fatal_signal, false))
			return 0;
		__builtin_memcpy(record.info, addressee->fatal_signal, sizeof(record.info));
	} else {
		read_info((void *)record.info, signal, address_of((void *)ctx[1]), state);
	}
	send_signal(&record, state, task);
	if (settings.reports_stops && signal_stops(signal, address_of((void *)ctx[2]), state->task)) {
		/* The other threads stop without taking the signal. */
		record.head.flags = FLAG_STOPPED | FLAG_LAST_THREAD;
		send_event(&record.head, sizeof(record), false);
	}
	return 0;
}
