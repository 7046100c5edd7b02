/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Looks up one of the kernel's symbols. Reading /proc/kallsyms would take longer than all of start-up. */

#include "kernel.h"

#define NAME_WORDS 8

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Takes a name that is padded with NULs, and puts its address in the first word. Returns an errno. */
SEC("syscall")
int find_symbol(__u64 *words)
{
	__u64 name[NAME_WORDS], address = 0;
	long error;

#pragma unroll
	for (int i = 0; i < NAME_WORDS; i++)
		name[i] = words[i];
	error = bpf_kallsyms_lookup_name((char *)name, sizeof(name), 0, &address);
	words[0] = address;
	return -error;
}
