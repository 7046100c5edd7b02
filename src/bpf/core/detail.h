/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What is known of a descriptor beyond its name, such as a device's numbers or an eventfd's count. */
#pragma once

#include "../ids.h"
#include "../path.h"
#include "stage.h"

#define S_IFMT 0170000
#define S_IFCHR 0020000
#define S_IFBLK 0060000
#define FMODE_WRITE 2
#define EFD_SEMAPHORE 1
#define MINOR_BITS 20
#define PTMX_DEVICE (5 << MINOR_BITS | 2)

/* The first eight bytes of the names of anonymous inodes. */
#define EVENTFD_NAME 0x6466746e6576655bULL  /* "[eventfd" */
#define SIGNALFD_NAME 0x666c616e6769735bULL /* "[signalf" */
#define PIDFD_NAME 0x005d64666469705bULL    /* "[pidfd]" */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct eventfd_ctx { __u64 count; __u32 flags; int id; };
struct signalfd_ctx { sigset_t sigmask; };
struct tty_struct { int index; };
struct tty_file_private { struct tty_struct *tty; };
#pragma clang attribute pop

static __always_inline void describe_device(struct fd_detail *detail, __u64 inode, __u64 contents)
{
	__u32 type = PEEK(inode, inode, i_mode) & S_IFMT, device = PEEK(inode, inode, i_rdev);

	if (type != S_IFCHR && type != S_IFBLK)
		return;
	detail->kind = type == S_IFCHR ? DETAIL_CHAR_DEVICE : DETAIL_BLOCK_DEVICE;
	detail->id = device >> MINOR_BITS;
	detail->value = device & ((1 << MINOR_BITS) - 1);
	if (bpf_core_type_exists(struct tty_file_private) && type == S_IFCHR && device == PTMX_DEVICE && contents)
		detail->extra = PEEK(tty_struct, PEEK(tty_file_private, contents, tty), index) + 1;
}

static __always_inline void describe_pid(struct fd_detail *detail, __u64 pid)
{
	__u64 link = peek(FIELD_AT(pid, pid, tasks));

	if (link)
		detail->id = tid_in_ns(link - bpf_core_field_offset(struct task_struct, pid_links), settings.pid_ns);
	if (detail->id)
		detail->kind = DETAIL_PID;
}

/* Follows the description of the descriptor whose struct path this is. */
GLOBAL int describe_detail(struct task_state *state, __u32 fd, __u64 path)
{
	__u64 dentry, inode, contents, name, magic;
	struct augmented_arg *arg;
	struct fd_detail *detail;

	if (!settings.describe_all || !state || (int)fd < 0 || !(arg = open_arg(state, SOURCE_DETAIL, fd)))
		return 0;
	detail = (struct fd_detail *)arg->payload;
	__builtin_memset(detail, 0, sizeof(*detail));
	dentry = PEEK(path, path, dentry);
	inode = PEEK(dentry, dentry, d_inode);
	contents = PEEK(file, path - bpf_core_field_offset(struct file, f_path), private_data);
	magic = PEEK(super_block, PEEK(inode, inode, i_sb), s_magic);
	name = peek(PEEK(dentry, dentry, d_name.name));

	if (magic == PID_FS_MAGIC) {
		describe_pid(detail, PEEK(inode, inode, i_private));
	} else if (magic != ANON_INODE_FS_MAGIC) {
		describe_device(detail, inode, contents);
	} else if (name == PIDFD_NAME) {
		describe_pid(detail, contents);
	} else if (name == EVENTFD_NAME && bpf_core_type_exists(struct eventfd_ctx)) {
		detail->kind = DETAIL_EVENTFD;
		detail->id = PEEK(eventfd_ctx, contents, id);
		detail->value = PEEK(eventfd_ctx, contents, count);
		detail->extra = PEEK(eventfd_ctx, contents, flags) & EFD_SEMAPHORE;
	} else if (name == SIGNALFD_NAME && bpf_core_type_exists(struct signalfd_ctx)) {
		detail->kind = DETAIL_SIGNALFD;
		detail->value = ~PEEK(signalfd_ctx, contents, sigmask);
	}
	if (detail->kind)
		close_arg(state, arg, sizeof(*detail), 0);
	return 0;
}

GLOBAL int note_if_read_only(struct task_state *state, __u32 fd)
{
	struct augmented_arg *arg;
	__u64 file;

	if (!state || !(file = file_of_fd(state->task, fd)) || PEEK(file, file, f_mode) & FMODE_WRITE)
		return 0;
	if ((arg = open_arg(state, SOURCE_READ_ONLY, fd)))
		close_arg(state, arg, 0, 0);
	return 1;
}
