/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel side of -e SUBSYSTEM:NAME and of --sched. */

#include "events/event.h"
#include "ids.h"

/* The kernel's PERF_MAX_TRACE_SIZE. */
#define MAX_ENTRY_SIZE 8192

/* By the cookie that each tracepoint was attached with. The loader sets the count. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct entry_layout);
} entry_layouts SEC(".maps");

struct hit {
	struct tracepoint_record record;
	__u8 entry[MAX_ENTRY_SIZE + 8];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct hit);
} hit_scratch SEC(".maps");

/* The address of the task that has this id in the machine's first PID namespace, or 0. */
GLOBAL __u64 task_by_global_id(__u32 id)
{
	__u64 own = PEEK(task_struct, bpf_get_current_task(), thread_pid);
	__u64 pid = search_pid(PEEK(upid, upid_at(own, 0), ns), id);

	return pid && PEEK(upid, upid_at(pid, 0), nr) == id ? task_of_pid(pid) : 0;
}

/*
 * One program serves every tracepoint: it copies the entry that the kernel has made for perf. It must
 * return 1, or perf would not see the event.
 */
SEC("tracepoint")
int on_tracepoint(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = event_state(task);
	__u32 zero = 0, index = bpf_get_attach_cookie(ctx);
	struct entry_layout *layout;
	__u64 entry, size;
	struct hit *hit;

	if (!state || !(layout = bpf_map_lookup_elem(&entry_layouts, &index)) ||
	    !(hit = bpf_map_lookup_elem(&hit_scratch, &zero)))
		return 1;
	fill_event_head(&hit->record.head, RECORD_TRACEPOINT, state, task);
	entry = address_of(ctx);
	size = layout->fixed_size;
	if (layout->last_locator) {
		__u64 locator = peek(entry + layout->last_locator);
		__u64 end = layout->locator_base + (__u16)locator + (__u16)(locator >> 16);

		size = end > size ? end : size;
	}
	barrier_var(size);
	if (size > MAX_ENTRY_SIZE)
		size = MAX_ENTRY_SIZE;
	barrier_var(size);
	/* The padding must not keep the bytes of an earlier hit. */
	*(__u64 *)&hit->entry[size & ~7ULL] = 0;
	hit->record.entry_size = bpf_probe_read_kernel(hit->entry, size, (void *)entry) ? 0 : size;
	/* The kernel has put a pointer to the registers there. */
	*(__u64 *)hit->entry = 0;
	hit->record.index = index;
	__builtin_memset(hit->record.task_names, 0, sizeof(hit->record.task_names));
	for (int i = 0; i < NAMED_TASKS && layout->pids[i]; i++) {
		__u64 named = task_by_global_id(peek(entry + layout->pids[i]));

		if (named)
			bpf_probe_read_kernel_str(hit->record.task_names[i], sizeof(hit->record.task_names[i]),
						  (void *)FIELD_AT(task_struct, named, comm));
	}
	if (!send_record(&hit->record.head, sizeof(hit->record) + ((size + 7) & ~7ULL), false))
		COUNT(lost_tracepoints);
	return 1;
}

/* The task that has run need not be the current one, since a waker updates the accounts of another CPU. */
SEC("tp_btf/sched_stat_runtime")
int on_run_time(__u64 *ctx)
{
	struct task_struct *task = (void *)ctx[0];
	struct task_state *state = find_state(task);
	struct {
		struct record_head head;
		__u64 nanos;
	} record = { .nanos = ctx[1] };

	/* A task's last slice is accounted after its exit, and for a short task that is most of its time. */
	if (!state || state->mode == TASK_NEW || state->filter || !are_events_wanted(state, task))
		return 0;
	fill_head(&record.head, RECORD_RUN_TIME, state, task);
	if (!send_record(&record.head, sizeof(record), false))
		COUNT(lost_tracepoints);
	return 0;
}
