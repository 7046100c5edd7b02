/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Where a stack's records are put together. */
#pragma once

#include "../ring.h"
#include "kernel.h"
#include "records.h"

#define MAX_PYTHON_FRAMES 1024
#define MAX_LINKS 1024
#define MAX_COPY (256 * 1024)
/* No page is smaller. */
#define COPY_STEP 4096ULL
#define MAX_STACK_DATA \
	(MAX_PYTHON_FRAMES * sizeof(struct python_frame) + MAX_LINKS * sizeof(struct frame_link) + MAX_COPY)

#define MAX_CODE_TEXT 4096
#define MAX_LINE_TABLE (64 * 1024)
#define MAX_CODE_DATA (2 * MAX_CODE_TEXT + MAX_LINE_TABLE)
#define HASH_BLOCK 64

/* Room for the fields of a Python frame or code object. */
#define OBJECT_SIZE 256

/* The start of Go's `g`. */
struct go_stack {
	__u64 low, high, unused[4], owner, saved_sp;
};

/* A loop's progress is kept here too, where the verifier does not follow it step by step. */
struct scratch {
	struct {
		struct record_head head;
		struct stack_head stack;
		__u8 data[MAX_STACK_DATA + COPY_STEP];
	} record;
	__u64 used; /* of record.data */
	__u64 cursor, end;
	__u64 in_use;
	struct user_registers regs;
	__u64 pieces, copy_room, is_open_ended;
	struct stack_piece alternate; /* the thread's alternate signal stack */
	struct go_stack system, goroutine;

	struct {
		struct record_head head;
		struct code_head code;
		__u8 data[MAX_CODE_DATA + HASH_BLOCK];
	} code_record;
	__u64 code_used;

	struct interpreter python;
	__u64 interpreter, thread, frame, cframe;
	__u64 stack_start, stack_size, is_stack_whole, has_subinterpreters, state_kind;
	__u64 last_code; /* the code object whose id code_record holds */
	__u8 frame_fields[OBJECT_SIZE + 8], code_fields[OBJECT_SIZE + 8];
};

/* By CPU; the loader sets the count. A per-CPU map's value could not be this large. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} stack_scratch SEC(".maps");

static __always_inline struct scratch *get_scratch(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&stack_scratch, &cpu);
}

/* `value`, or `limit` if that is less, in a form whose bound the verifier sees. */
static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
	barrier_var(value);
	if (value > limit)
		value = limit;
	barrier_var(value);
	return value;
}

/* The place for the next `size` bytes of the stack record; `size` is at most COPY_STEP. */
static __always_inline void *append(struct scratch *scratch, __u64 size)
{
	__u64 used = at_most(scratch->used, MAX_STACK_DATA);

	scratch->used = used + size;
	return &scratch->record.data[used];
}

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/*
 * Defines `name`, which returns true when done, and `name_step` to give to bpf_loop. Being global,
 * the body is verified once.
 */
#define LOOP_BODY(name)                                                                                \
	static __always_inline bool name(struct scratch *scratch);                                     \
	GLOBAL int name##_once(void)                                                                   \
	{                                                                                              \
		struct scratch *scratch = get_scratch();                                               \
		return !scratch || name(scratch);                                                      \
	}                                                                                              \
	static long name##_step(__u32 index __attribute__((unused)), void *context __attribute__((unused))) \
	{                                                                                              \
		return name##_once() ? 1 : 0;                                                          \
	}                                                                                              \
	static __always_inline bool name(struct scratch *scratch)
