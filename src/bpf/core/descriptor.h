/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Describing a descriptor, or saying that it is as this thread last described it. */
#pragma once

#include "../path.h"
#include "detail.h"
#include "socket.h"
#include "stage.h"

#define SHORT_CLIMB 12

static __always_inline __u64 root_identity(const struct climb *at)
{
	return at->root_dentry + at->root_mnt;
}

struct marking {
	struct climb at;
	__u64 mark;
};

static __always_inline __u64 mix(__u64 mark, __u64 word)
{
	mark = (mark ^ word) * 0x9e3779b97f4a7c15ULL;
	return mark ^ mark >> 29;
}

/* Every ancestor counts, since renaming a directory changes the paths of all below it. */
static __always_inline long mark_component(__u32 index __attribute__((unused)), struct marking *walk)
{
	__u64 dentry = walk->at.dentry;

	walk->mark = mix(mix(walk->mark, dentry), PEEK_INLINE(dentry, dentry, d_name.hash_len));
	return climb(&walk->at) == CLIMB_DONE || at_root(&walk->at);
}

struct naming {
	struct climb at;
	struct task_state *state;
};

/* The length so far is in `copied`, not on the stack, where the verifier would follow each value. */
static __always_inline void append_name(struct task_state *state, __u64 name)
{
	__u64 end = (__u64)state->used + sizeof(struct augmented_arg) + state->copied;
	long size;

	if (end > STAGE_SIZE - NAME_SIZE)
		return;
	size = bpf_probe_read_kernel_str(&state->stage[end], NAME_SIZE, (void *)name);
	if (size > 0)
		state->copied += size;
}

static __always_inline bool path_is_cut(const struct task_state *state)
{
	return state->copied > sizeof(struct fd_description) + CHUNK;
}

static long name_component(__u32 index __attribute__((unused)), struct naming *walk)
{
	__u64 dentry = walk->at.dentry;
	enum climbed step = climb(&walk->at);

	if (step == CLIMB_NAME)
		append_name(walk->state, PEEK(dentry, dentry, d_name.name));
	return step == CLIMB_DONE || path_is_cut(walk->state);
}

/* Pipes, sockets, memfds and the like have a dentry that hangs in no tree. */
static __always_inline bool is_pseudo(const struct climb *at)
{
	return PEEK_INLINE(dentry, at->dentry, d_parent) == at->dentry &&
	       PEEK(vfsmount, at->mnt, mnt_root) != at->dentry;
}

static __always_inline __u32 pseudo_kind(__u64 inode)
{
	switch (PEEK(super_block, PEEK(inode, inode, i_sb), s_magic)) {
	case PIPEFS_MAGIC:
		return FD_PIPE;
	case SOCKFS_MAGIC:
		return FD_SOCKET;
	case ANON_INODE_FS_MAGIC:
		return FD_ANONYMOUS;
	case PID_FS_MAGIC:
		return FD_PIDFD;
	case NSFS_MAGIC:
		return FD_UNNAMED;
	}
	return FD_FILE;
}

static __always_inline bool is_unlinked(__u64 dentry)
{
	return !PEEK_INLINE(dentry, dentry, d_hash.pprev) && PEEK(dentry, dentry, d_parent) != dentry;
}

GLOBAL int describe_anew(struct task_state *state, __u32 fd, __u64 path)
{
	struct naming walk = { .state = state };
	struct fd_description *description;
	struct augmented_arg *arg;
	__u64 dentry, inode, root;
	bool cut = false, pseudo;
	__u32 kind;

	if (!state)
		return 0;
	if (!(arg = open_arg(state, SOURCE_FD, fd)))
		return forget_fds(state);
	start_climb(&walk.at, state->task, path);
	root = root_identity(&walk.at);
	/* With no root to meet, the climb goes on to the top. */
	if (fd == (__u32)ROOT_FD)
		walk.at.root_mnt = 0;
	dentry = walk.at.dentry;
	inode = PEEK(dentry, dentry, d_inode);
	pseudo = is_pseudo(&walk.at);
	kind = pseudo ? pseudo_kind(inode) : FD_FILE;
	description = (struct fd_description *)arg->payload;
	description->kind = kind;
	description->inode = PEEK(inode, inode, i_ino);
	description->deleted = is_unlinked(dentry);
	state->copied = sizeof(*description);

	if (kind == FD_SOCKET) {
		struct socket_description *socket = (void *)(description + 1);

		describe_socket(socket, path - bpf_core_field_offset(struct file, f_path));
		state->on_netlink |= socket->family == AF_NETLINK;
		state->copied += sizeof(struct socket_description);
	} else if (kind == FD_UNNAMED) {
		__u64 operations = PEEK(ns_common, PEEK(inode, inode, i_private), ops);

		append_name(state, PEEK(proc_ns_operations, operations, name));
	} else if (pseudo) {
		description->deleted = true;
		append_name(state, PEEK(dentry, dentry, d_name.name));
	} else {
		bpf_loop(MAX_CLIMB, name_component, &walk, 0);
		/* Too long, or moved out from under its bind mount, so that no path leads to it. */
		cut = path_is_cut(state) ||
		      (!at_root(&walk.at) && walk.at.dentry != PEEK(vfsmount, walk.at.mnt, mnt_root));
	}
	if (!at_root(&walk.at))
		arg->source |= 1ULL << OUTSIDE_ROOT_BIT;
	if (fd == (__u32)ROOT_FD && state->copied == sizeof(*description))
		state->plain_root = root;
	close_arg(state, arg, state->copied, cut ? -E2BIG : 0);
	state->copied = 0;
	state->fresh_fds = true;
	return 0;
}

/* A socket's endpoints and an eventfd's count change under one inode, and all ptys share another. */
static __always_inline bool may_change(__u32 kind, __u64 inode)
{
	if (!settings.describe_all)
		return kind == FD_SOCKET;
	return kind == FD_SOCKET || kind == FD_ANONYMOUS || kind == FD_PIDFD ||
	       PEEK_INLINE(inode, inode, i_rdev) == PTMX_DEVICE;
}

/* This uses no callback, whose returns would cost more than its work. It fails on a deep path. */
static __always_inline bool mark_short_path(struct marking *walk)
{
#pragma nounroll
	for (int step = 0; step < SHORT_CLIMB; step++)
		if (mark_component(0, walk))
			return true;
	return false;
}

enum fd_news { FD_IS_LEFT_OUT, FD_IS_THE_SAME, FD_HAS_CHANGED };

/*
 * `walk` comes with the task's root, and leaves with the mark of what is at `path`. In a hurry, a deep
 * path counts as changed, and gets no mark.
 */
static __always_inline enum fd_news news_of_fd(const struct task_state *state, struct marking *walk, __u32 fd,
					       __u64 file, __u64 path, bool in_a_hurry)
{
	__u32 kind = FD_FILE;
	__u64 inode;

	climb_from(&walk->at, path);
	inode = PEEK_INLINE(dentry, walk->at.dentry, d_inode);
	if (is_pseudo(&walk->at)) {
		kind = pseudo_kind(inode);
		if (kind != FD_FILE && !settings.describe_all && !(kind == FD_SOCKET && is_netlink(file)))
			return FD_IS_LEFT_OUT;
	}

	/* Addresses are reused, so the mark covers names, the inode number and the root too. */
	walk->mark = mix(inode + is_unlinked(walk->at.dentry), PEEK_INLINE(inode, inode, i_ino));
	if (!in_a_hurry)
		bpf_loop(MAX_CLIMB, mark_component, walk, 0);
	else if (!mark_short_path(walk))
		return FD_HAS_CHANGED;
	walk->mark = mix(walk->mark, walk->at.dentry + walk->at.root_dentry) | 1;
	return state->fd_marks[fd % FD_SLOTS] != walk->mark || may_change(kind, inode) ? FD_HAS_CHANGED : FD_IS_THE_SAME;
}

/* Returns whether the stage had room for that. */
static __always_inline bool say_same_fd(struct task_state *state, __u32 fd)
{
	struct augmented_arg *arg = open_arg_if_room(state, SOURCE_SAME_FD, fd);

	if (arg)
		close_arg(state, arg, 0, 0);
	return arg;
}

/* Returns the address of the descriptor's struct path, if that has to be described. */
GLOBAL __u64 check_fd(struct task_state *state, __u32 fd)
{
	struct marking walk;
	enum fd_news news;
	__u64 file = 0, path, fs;

	if (!state)
		return 0;
	fs = PEEK_INLINE(task_struct, state->task, fs);
	climb_to_root_of(&walk.at, fs);
	if (state->plain_root != root_identity(&walk.at))
		state->plain_root = 0;
	if (fd == (__u32)AT_FDCWD) {
		path = FIELD_AT(fs_struct, fs, pwd);
	} else if (fd == (__u32)ROOT_FD) {
		path = FIELD_AT(fs_struct, fs, root);
		walk.at.root_mnt = 0;
	} else {
		file = file_of_fd(state->task, fd);
		if (!file)
			return 0;
		path = FIELD_AT(file, file, f_path);
	}
	news = news_of_fd(state, &walk, fd, file, path, false);
	if (news == FD_HAS_CHANGED) {
		state->fd_marks[fd % FD_SLOTS] = walk.mark;
		return path;
	}
	if (news == FD_IS_THE_SAME) {
		make_room(state);
		say_same_fd(state, fd);
	}
	return 0;
}

/* Two calls in turn, since nested ones share 512 bytes of stack and this is the deepest chain. */
static __always_inline void describe_fd(struct task_state *state, __u32 fd)
{
	__u64 path = check_fd(state, fd);

	if (!path)
		return;
	describe_anew(state, fd, path);
	if (settings.describe_all)
		describe_detail(state, fd, path);
}

/* Follows describe_fd, which notices a change of root. A root that is no chroot is described once. */
static __always_inline void describe_chroot(struct task_state *state)
{
	if (!state->plain_root)
		describe_fd(state, ROOT_FD);
}
