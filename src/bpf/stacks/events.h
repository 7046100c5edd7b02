/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The stacks of tracepoints, and page faults. Those are here because naming their code takes `spaces`. */
#pragma once

#include "../events/event.h"
#include "kernel_stack.h"
#include "scratch.h"
#include "spaces.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vm_area_struct___faults { void *vm_ops, *vm_private_data; };
struct vm_special_mapping { const char *name; };
struct mm_struct___faults { unsigned long start_brk, brk; };

#pragma clang attribute pop

/* The kernel's struct bpf_perf_event_data. */
struct fault_context {
	__u64 registers[BY_ARCH(21, 34)];
	__u64 sample_period, address;
};
#define FAULT_IP BY_ARCH(16, 32)

/* The kernel's struct bpf_perf_event_value. */
struct event_count {
	__u64 count, enabled, running;
};

struct fault {
	struct raw_fault record;
	char names[PATH_MAX + NAME_SIZE + 8];
	__u64 names_size;
	struct climb at;
	__u64 counts[2]; /* this CPU's minor and major faults, as of the last run */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct fault);
} fault_scratch SEC(".maps");

static __always_inline struct fault *get_fault(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&fault_scratch, &zero);
}

GLOBAL int send_stack(__u32 flags);

/* Sends the stack of the event that comes next. The reader can tell if a part of it is missing. */
static __always_inline void send_event_stack(void *ctx, struct task_state *state, bool is_in_kernel)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__s32 nr = call_number((struct pt_regs *)bpf_task_pt_regs(task));
	/* In an exec, the registers, the memory and the known mappings may each be of either program. */
	bool has_user_stack = PEEK(task_struct, state->task, mm) && role_of(in_compat_call(task), nr) != ROLE_EXECS;

	if (is_in_kernel)
		send_kernel_stack(ctx, state, true, !has_user_stack);
	if (has_user_stack)
		send_stack(STACK_OF_EVENT | (nr < 0 ? STACK_INTERRUPTED : 0) | (is_in_kernel ? STACK_AFTER_KERNEL : 0));
}

/* Runs just before on_tracepoint. */
SEC("tracepoint")
int stack_at_tracepoint(void *ctx)
{
	struct task_state *state = event_state(bpf_get_current_task_btf());

	if (state)
		send_event_stack(ctx, state, true);
	return 1;
}

GLOBAL int add_fault_name(void)
{
	struct fault *fault = get_fault();

	return !fault || add_name_to(fault->names, &fault->names_size, &fault->at);
}

static long next_fault_name(__u32 index __attribute__((unused)), void *context __attribute__((unused)))
{
	return add_fault_name() ? 1 : 0;
}

/* Tells the kinds of memory apart as /proc/PID/maps does. `area` is locked while this runs. */
GLOBAL int describe_area(__u64 area)
{
	__u64 task = bpf_get_current_task(), mm = PEEK(task_struct, task, mm);
	__u64 start = PEEK(vm_area_struct, area, vm_start), end = PEEK(vm_area_struct, area, vm_end);
	__u64 flags = PEEK(vm_area_struct, area, vm_flags), file = PEEK(vm_area_struct, area, vm_file);
	struct fault *fault = get_fault();
	struct raw_fault *record;

	if (!fault)
		return 0;
	record = &fault->record;
	record->flags |= flags & VM_EXEC ? FAULT_OF_CODE : 0;
	if (file) {
		record->area = AREA_FILE;
		record->flags |= FAULT_OF_FILE;
		record->file_offset = PEEK(vm_area_struct, area, vm_pgoff) * PAGE_SIZE + record->address - start;
		start_climb(&fault->at, task, FIELD_AT(file, file, f_path));
	} else if (PEEK(vm_area_struct___faults, area, vm_ops)) {
		__u64 name = PEEK(vm_special_mapping, PEEK(vm_area_struct___faults, area, vm_private_data), name);
		long size = bpf_probe_read_kernel_str(fault->names, NAME_SIZE, (void *)name);

		if (size > 0 && fault->names[0] == '[') {
			record->area = AREA_NAMED;
			fault->names_size = size;
		}
	} else if (start < PEEK(mm_struct___faults, mm, brk) && end > PEEK(mm_struct___faults, mm, start_brk)) {
		record->area = AREA_HEAP;
	} else {
		record->area = start <= first_stack(task) && first_stack(task) <= end ? AREA_STACK : AREA_ANONYMOUS;
	}
	return 0;
}

static long on_area(struct task_struct *task __attribute__((unused)), struct vm_area_struct *area,
		    void *context __attribute__((unused)))
{
	describe_area(address_of(area));
	return 0;
}

/* The kernel keeps no count of the runs that it skips of such a program, but it does count the faults. */
static __always_inline void count_skipped_faults(void *ctx, __u64 *last_count)
{
	struct event_count now;

	if (bpf_perf_prog_read_value(ctx, (void *)&now, sizeof(now)))
		return;
	if (now.count > *last_count + 1 && totals.tracing)
		__sync_fetch_and_add(&totals.skipped_faults, now.count - *last_count - 1);
	*last_count = now.count;
}

/* Runs once a fault has been served. Its cookie says whether that was a major one. */
SEC("perf_event")
int on_page_fault(struct fault_context *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 is_major = bpf_get_attach_cookie(ctx) & 1, size;
	struct fault *fault = get_fault();
	struct task_state *state;
	struct raw_fault *record;
	struct space *space;
	bool is_in_kernel;

	if (!fault)
		return 0;
	count_skipped_faults(ctx, &fault->counts[is_major]);
	if (!(state = event_state(task)))
		return 0;
	record = &fault->record;
	__builtin_memset(record, 0, sizeof(*record));
	record->address = ctx->address;
	record->ip = ctx->registers[FAULT_IP];
	is_in_kernel = (__s64)record->ip < 0;
	record->flags = (is_major ? FAULT_MAJOR : 0) | (is_in_kernel ? FAULT_IN_KERNEL : 0);
	if (!is_in_kernel && (space = known_space(state->task)) && !space->lost) {
		record->process = current_process();
		record->changed = space->changed;
	}
	if (stack_settings.unwinds)
		send_event_stack(ctx, state, is_in_kernel);
	fault->names_size = 0;
	/* This fails while another thread is changing the address space. */
	bpf_find_vma(task, record->address, on_area, NULL, 0);
	if (record->area == AREA_FILE)
		bpf_loop(MAX_CLIMB, next_fault_name, NULL, 0);
	record->names_size = size = at_most(fault->names_size, PATH_MAX + NAME_SIZE);
	fill_event_head(&record->head, RECORD_RAW_FAULT, state, task);
	if (!send_record(&record->head, sizeof(*record) + ((size + 7) & ~7ULL), false))
		COUNT(lost_faults);
	return 0;
}
