/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reading kernel memory by plain addresses, which unlike typed pointers can be hashed and passed on. */
#pragma once

#include "shared.h"

/* The loader makes this a call of bpf_rdonly_cast. For a __ksym, libbpf would parse the kernel's BTF. */
static void *(*const cast_to_struct)(const void *address, __u32 btf_id) = (void *)CAST_PLACEHOLDER;

/* The word at `address`, or 0. From Linux 6.2 the cast makes this one guarded load, not a call. */
static __always_inline __u64 peek_inline(__u64 address)
{
	__u64 word;

	if (settings.can_cast)
		return *(__u64 *)cast_to_struct((void *)address,
						bpf_core_type_id_kernel(struct timespec64));
	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* Start-up pays the verifier for every instruction, so only what runs at each call is inlined. */
GLOBAL __u64 peek(__u64 address)
{
	return peek_inline(address);
}

#define FIELD_AT(type, address, field) ((address) + bpf_core_field_offset(struct type, field))

/* An unsigned field of at most 8 bytes of the `struct type` at `address`. */
#define PEEK(type, address, field) PEEK_WITH(peek, type, address, field)
#define PEEK_INLINE(type, address, field) PEEK_WITH(peek_inline, type, address, field)
#define PEEK_WITH(read, type, address, field) \
	(read(FIELD_AT(type, address, field)) & (~0ULL >> (64 - 8 * sizeof(((struct type *)0)->field))))

/* The verifier keeps a typed pointer typed; a trip through memory makes it a plain address. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}
