/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Gives a Python code object an id, and sends its names and line table if the reader lacks them.
 * The id is a hash of those, since a freed object's address, and its strings', are soon reused.
 */
#pragma once

#include "scratch.h"

/* These follow from where an object has its length; layout_probe.c checks them. */
#define OBJECT_TYPE(layout) ((layout)->object_length - 8)
#define TYPE_NAME(layout) ((layout)->object_length + 8)
#define BYTES_DATA(layout) ((layout)->object_length + 16)

/* The bits of a string's state, from `string_width_bit` on. */
#define STRING_WIDTH 7
#define STRING_COMPACT 8
#define STRING_ASCII 16

/* What follows the header of a string or a bytes object. */
struct object_head {
	__u64 length, hash;
	__u16 state; /* of a string */
} __attribute__((packed));

/* The generation in which each id was last sent. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, __u64);
} codes_sent SEC(".maps");

__u64 code_bytes_sent;

#define FIELD(type, fields, offset) (*(type *)&(fields)[(offset) & (OBJECT_SIZE - sizeof(type))])

GLOBAL int add_code_part(__u32 index, __u64 object)
{
	struct scratch *scratch = get_scratch();
	__u64 size, used, data, limit = MAX_LINE_TABLE;
	const struct python_layout *layout;
	struct object_head head;
	struct code_part *part;

	if (!scratch)
		return 0;
	layout = &scratch->python.layout;
	data = object + BYTES_DATA(layout);
	part = &scratch->code_record.code.parts[at_most(index, CODE_PARTS - 1)];
	*part = (struct code_part){ .unread_at = object, .width = 1 };
	if (bpf_probe_read_user(&head, sizeof(head), (void *)(object + layout->object_length)))
		return 0;
	if (index != PART_LINES) {
		head.state >>= layout->string_width_bit & 15;
		if (!(head.state & STRING_COMPACT))
			return 0;
		part->width = head.state & STRING_WIDTH;
		data = object + (head.state & STRING_ASCII ? layout->ascii_data : layout->unicode_data);
		limit = MAX_CODE_TEXT;
	}
	size = head.length * part->width;
	part->is_cut = size > limit;
	size = at_most(part->is_cut ? limit : size, MAX_LINE_TABLE);
	used = at_most(scratch->code_used, 2 * MAX_CODE_TEXT);
	/* The padding is hashed too. */
	*(__u64 *)&scratch->code_record.data[used + (size & ~7ULL)] = 0;
	if (bpf_probe_read_user(&scratch->code_record.data[used], size, (void *)data))
		return 0;
	part->unread_at = 0;
	part->size = size;
	scratch->code_used = used + ((size + 7) & ~7ULL);
	return 0;
}

static __always_inline __u64 mix(__u64 hash, const void *bytes, int size)
{
#pragma unroll
	for (int at = 0; at < size; at += 8) {
		hash = (hash ^ *(const __u64 *)(bytes + at)) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

LOOP_BODY(hash_block)
{
	struct code_head *code = &scratch->code_record.code;

	code->id = mix(code->id, &scratch->code_record.data[at_most(scratch->cursor, MAX_CODE_DATA)], HASH_BLOCK);
	scratch->cursor += HASH_BLOCK;
	return scratch->cursor >= scratch->code_used;
}

/* Of the object in `code_fields`, leaving the id in `code_record`. False if the ring is full. */
GLOBAL int identify_code(void)
{
	__u64 generation = code_bytes_sent / CODE_GENERATION_BYTES, *sent, size;
	struct scratch *scratch = get_scratch();
	const struct python_layout *layout;
	struct code_head *code;

	if (!scratch)
		return false;
	layout = &scratch->python.layout;
	code = &scratch->code_record.code;
	scratch->code_used = scratch->cursor = 0;
	add_code_part(PART_NAME, FIELD(__u64, scratch->code_fields, layout->code_name));
	add_code_part(PART_FILE, FIELD(__u64, scratch->code_fields, layout->code_file));
	add_code_part(PART_LINES, FIELD(__u64, scratch->code_fields, layout->code_lines));
	size = at_most(scratch->code_used, MAX_CODE_DATA);
	__builtin_memset((__u64 *)&scratch->code_record.data[size], 0, HASH_BLOCK);
	code->first_line = FIELD(__s32, scratch->code_fields, layout->code_first_line);
	code->id = mix(scratch->python.seed + ((__u64)code->first_line << 32), code->parts, sizeof(code->parts));
	bpf_loop(MAX_CODE_DATA / HASH_BLOCK, hash_block_step, NULL, 0);
	code->id |= 1;

	if ((sent = bpf_map_lookup_elem(&codes_sent, &code->id)) && *sent == generation)
		return true;
	code->changed = scratch->record.stack.changed;
	code->process = scratch->record.stack.process;
	scratch->code_record.head = scratch->record.head;
	scratch->code_record.head.kind = RECORD_PYTHON_CODE;
	size += sizeof(struct record_head) + sizeof(*code);
	if (!send_record(&scratch->code_record.head, size, false))
		return false;
	__sync_fetch_and_add(&code_bytes_sent, size);
	bpf_map_update_elem(&codes_sent, &code->id, &generation, BPF_ANY);
	return true;
}
