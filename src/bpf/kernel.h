/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's types and constants, as far as the programs use them. CO-RE finds the offsets. */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef signed char __s8;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef _Bool bool;
#define true 1
#define false 0

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

/*
 * A function that the verifier checks once, alone, and of whose result it then knows nothing.
 * It is weak so that the compiler knows no more, and keeps the caller's checks.
 */
#define GLOBAL __weak __noinline

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERF_EVENT_ARRAY 4
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_ARRAY_OF_MAPS 12
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_F_NO_PREALLOC 1
#define BPF_F_MMAPABLE 1024
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

#define ESRCH 3
#define EINTR 4
#define E2BIG 7
#define EFAULT 14
#define ENOSYS 38
#define EINPROGRESS 115
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516
#define MAX_ERRNO 4095
#define AT_FDCWD (-100)
#define SIGKILL 9
#define SIGSYS 31
#define SECCOMP_MODE_DEAD 3
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define SIGNAL_GROUP_EXIT 0x4
#define ANON_INODE_FS_MAGIC 0x09041934
#define NSFS_MAGIC 0x6e736673
#define PID_FS_MAGIC 0x50494446
#define PIPEFS_MAGIC 0x50495045
#define SOCKFS_MAGIC 0x534f434b

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct { int counter; } atomic_t;
typedef struct { __u32 val; } kuid_t;
typedef struct { unsigned long sig[1]; } sigset_t;
struct timespec64 { __s64 tv_sec; };

struct xarray { void *xa_head; };
struct xa_node { __u8 shift; void *slots[64]; };
struct idr { struct xarray idr_rt; };
struct hlist_node { struct hlist_node *next; };
struct hlist_head { struct hlist_node *first; };
struct proc_ns_operations { const char *name; };
struct ns_common { const struct proc_ns_operations *ops; __u32 inum; };
struct pid_namespace { struct idr idr; struct ns_common ns; };
struct upid { int nr; struct pid_namespace *ns; };
struct pid { __u32 level; struct hlist_head tasks[1]; struct upid numbers[1]; };

struct super_block { unsigned long s_magic; };
struct inode { struct super_block *i_sb; __u16 i_mode; __u32 i_rdev; unsigned long i_ino; void *i_private; };
struct qstr { __u64 hash_len; const unsigned char *name; };
struct hlist_bl_node { struct hlist_bl_node **pprev; };
struct dentry {
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
};
struct vfsmount { struct dentry *mnt_root; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct file { __u32 f_mode; struct path f_path; struct inode *f_inode; void *private_data; };
struct fdtable { __u32 max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root; struct path pwd; };

struct in6_addr { __u8 bytes[16]; };
struct proto { char name[32]; };
struct sock_common {
	__be32 skc_daddr, skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num, skc_family;
	struct proto *skc_prot;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct socket { struct file *file; struct sock *sk; };
struct sock { struct sock_common __sk_common; __u16 sk_type, sk_protocol; struct socket *sk_socket; };
struct sockaddr_un { char sun_path[108]; };
struct unix_address { int len; struct sockaddr_un name[1]; };
struct unix_sock { struct unix_address *addr; struct sock *peer; };
struct netlink_sock { __u32 portid; };

struct kernfs_node { __u64 id; const char *name; };
struct cgroup_subsys_state { struct cgroup_subsys_state *parent; };
struct cgroup { struct cgroup_subsys_state self; struct kernfs_node *kn; };
struct css_set { struct cgroup *dfl_cgrp; };
struct cred { kuid_t uid, euid; };
struct mm_struct { unsigned long arg_start, arg_end; };
struct linux_binprm { int argc, envc; const char *filename, *interp; };
struct sigpending { sigset_t signal; };
struct signal_struct { atomic_t live; int group_exit_code; __u32 flags; struct pid *pids[1]; };
struct seccomp { int mode; };
struct thread_info { unsigned long flags; __u32 status, cpu; };
struct sched_entity { __u64 sum_exec_runtime; void *cfs_rq; };
struct task_struct {
	struct thread_info thread_info;
	__u32 __state, flags;
	struct mm_struct *mm;
	struct sched_entity se;
	int exit_code, pid, tgid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct hlist_node pid_links[1];
	const struct cred *real_cred;
	char comm[16];
	struct fs_struct *fs;
	struct files_struct *files;
	struct signal_struct *signal;
	struct sigpending pending;
	struct seccomp seccomp;
	struct css_set *cgroups;
	__u64 self_exec_id, stime;
	unsigned long nvcsw, nivcsw;
	unsigned long *ret_stack;
};
struct trace_event_raw_sys_enter { long id; };
struct trace_event_raw_sys_exit { long ret; };
struct bpf_iter__task { struct task_struct *task; };

#pragma clang attribute pop
