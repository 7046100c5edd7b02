/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Climbing from a dentry to a task's root, across mounts, as the kernel's d_path does. */
#pragma once

#include "peek.h"

/* Enough for PATH_MAX of one-letter names. */
#define MAX_CLIMB 2100

struct climb {
	__u64 dentry, mnt;
	__u64 root_dentry, root_mnt;
};

enum climbed { CLIMB_DONE, CLIMB_MOUNT, CLIMB_NAME };

/* `fs` is the address of a struct fs_struct. */
static __always_inline void climb_to_root_of(struct climb *at, __u64 fs)
{
	at->root_dentry = PEEK_INLINE(fs_struct, fs, root.dentry);
	at->root_mnt = PEEK_INLINE(fs_struct, fs, root.mnt);
}

/* `path` is the address of a struct path. */
static __always_inline void climb_from(struct climb *at, __u64 path)
{
	at->dentry = PEEK_INLINE(path, path, dentry);
	at->mnt = PEEK_INLINE(path, path, mnt);
}

static __always_inline void start_climb(struct climb *at, __u64 task, __u64 path)
{
	climb_to_root_of(at, PEEK_INLINE(task_struct, task, fs));
	climb_from(at, path);
}

static __always_inline bool at_root(const struct climb *at)
{
	return at->dentry == at->root_dentry && at->mnt == at->root_mnt;
}

/* One step up. CLIMB_NAME means that the dentry just left is a component of the path. */
static __always_inline enum climbed climb(struct climb *at)
{
	__u64 parent;

	if (at_root(at))
		return CLIMB_DONE;
	if (at->dentry == PEEK_INLINE(vfsmount, at->mnt, mnt_root)) {
		__u64 mount = at->mnt - bpf_core_field_offset(struct mount, mnt);

		parent = PEEK_INLINE(mount, mount, mnt_parent);
		if (parent == mount || !parent)
			return CLIMB_DONE;
		at->dentry = PEEK_INLINE(mount, mount, mnt_mountpoint);
		at->mnt = FIELD_AT(mount, parent, mnt);
		return CLIMB_MOUNT;
	}
	parent = PEEK_INLINE(dentry, at->dentry, d_parent);
	if (parent == at->dentry)
		return CLIMB_DONE;
	at->dentry = parent;
	return CLIMB_NAME;
}

/* The address of the struct file behind a task's descriptor, or 0. */
static __always_inline __u64 file_of_fd(__u64 task, __u32 fd)
{
	__u64 table = PEEK_INLINE(files_struct, PEEK_INLINE(task_struct, task, files), fdt);

	if (fd >= PEEK_INLINE(fdtable, table, max_fds))
		return 0;
	return peek_inline(PEEK_INLINE(fdtable, table, fd) + (__u64)fd * 8);
}
