/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What crosses between these programs and src/stacks, where records.rs describes each field. */
#pragma once

#include "../wire.h"

#if defined(__TARGET_ARCH_arm64)
#define REGISTER_COUNT 33
#else
#define REGISTER_COUNT 17
#endif

enum stack_number {
	DWARF_REGISTERS = REGISTER_COUNT, MAX_PIECES = 3,
	ANCHOR_UNKNOWN = 1, ANCHOR_NEW_STATE = 2, CODE_GENERATION_BYTES = 1 << 25,
	SAMPLES = 16, SAMPLE_SIZE = 256,
};

enum stack_record_kind {
	RECORD_STACK = RECORD_STACKS_FIRST, RECORD_PYTHON_CODE, RECORD_CATCH_UP, RECORD_KERNEL_STACK, RECORD_RAW_FAULT,
};

enum change_kind {
	CHANGE_ADOPT, CHANGE_FORK, CHANGE_EXEC, CHANGE_END, CHANGE_ROOT, CHANGE_RENEW,
	CHANGE_MAP_FILE, CHANGE_MAP_ANONYMOUS, CHANGE_MAP_VDSO_64, CHANGE_MAP_VDSO_32,
	CHANGE_REMAP, CHANGE_SAMPLES,
};

struct root_id {
	__u32 namespace, mount;
	__u64 inode;
};

struct file_id {
	__u64 device, inode, size, modified_ns, changed_ns;
};

struct space_change {
	__u64 time, born, started;
	__u32 kind, process, parent, pid, tid, inner_pid;
	struct root_id root;
	__u64 first_stack, start, end, offset;
	struct file_id file;
	__u32 has_had_locks, is_writable;
};

enum stack_flag {
	STACK_IS_32_BIT = 1,
	STACK_MAPPINGS_LOST = 2,
	STACK_COPY_AT_LIMIT = 4,
	STACK_COPY_SPARED_RING = 8,
	STACK_PYTHON_AT_LIMIT = 16,
	STACK_PYTHON_UNREADABLE = 32,
	STACK_OF_EVENT = 1024,
	STACK_INTERRUPTED = 2048,
	STACK_AFTER_KERNEL = 4096,
};

struct stack_piece {
	__u64 start, size;
};

struct stack_head {
	__u64 changed;
	__u64 registers[DWARF_REGISTERS];
	struct stack_piece pieces[MAX_PIECES];
	__u64 goroutine_sp;
	__u32 process, flags, python_frames, links;
};

struct blocked_thread {
	struct stack_head stack;
	__u64 first_stack, thread_pointer, switches;
	__u32 tid, seq;
};

struct frame_link {
	__u64 address, caller, return_address;
};

enum state_kind { STATE_ANCHORED, STATE_OWN, STATE_UNSURE };

struct python_frame {
	__u64 code, anchor;
	__s64 offset;
};

struct code_part {
	__u64 unread_at;
	__u32 size;
	__u16 width, is_cut;
};

enum { PART_NAME, PART_FILE, PART_LINES, CODE_PARTS };

struct code_head {
	__u64 id, changed;
	__u32 process;
	__s32 first_line;
	struct code_part parts[CODE_PARTS];
};

struct python_layout {
	__u16 runtime_interpreters, interpreter_next, interpreter_threads;
	__u16 thread_next, thread_id, thread_frame, thread_cframe, cframe_frame, cframe_previous;
	__u16 frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry;
	__u16 code_name, code_file, code_lines, code_first_line, code_first_traceable, code_bytecode;
	__u16 ascii_data, unicode_data, object_length, string_width_bit, frame_copy_index, code_copies;
};

struct interpreter {
	__u64 born, seed, runtime, code_type;
	__u32 minor;
	struct python_layout layout;
};

struct stack_settings {
	__u32 frame_pointers;
	__u32 max_frames;
	__u64 page_size;
	__u32 unwinds;
	__u32 has_kernel_frames;
};
