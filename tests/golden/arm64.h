/* What lets a case run on arm64, which lacks the older syscalls of x86-64. See README.md. */

/* The tests read this list too, and expect no line for these calls. Their numbers mean nothing to the kernel. */
enum lacking_syscall {
	SYS__sysctl = 100000, SYS_access, SYS_afs_syscall, SYS_alarm, SYS_arch_prctl, SYS_chmod, SYS_chown, SYS_creat,
	SYS_create_module, SYS_dup2, SYS_epoll_create, SYS_epoll_ctl_old, SYS_epoll_wait, SYS_epoll_wait_old, SYS_eventfd,
	SYS_fork, SYS_futimesat, SYS_get_kernel_syms, SYS_get_thread_area, SYS_getdents, SYS_getpgrp, SYS_getpmsg,
	SYS_inotify_init, SYS_ioperm, SYS_iopl, SYS_lchown, SYS_link, SYS_lstat, SYS_mkdir, SYS_mknod, SYS_modify_ldt,
	SYS_open, SYS_pause, SYS_pipe, SYS_poll, SYS_putpmsg, SYS_query_module, SYS_readlink, SYS_rename, SYS_rmdir,
	SYS_security, SYS_select, SYS_set_thread_area, SYS_signalfd, SYS_stat, SYS_symlink, SYS_sysfs, SYS_time, SYS_tuxcall,
	SYS_unlink, SYS_uselib, SYS_ustat, SYS_utime, SYS_utimes, SYS_vfork, SYS_vserver,
	LAST_LACKING
};

/* Does the work of a lacking call. The line is compared with strace's, and not with the golden file. */
#define stand_in(name, ...) (marker("golden:stand-in"), sys_padded_by(syscall, SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0))

static inline long make_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number < SYS__sysctl || number >= LAST_LACKING)
		return syscall(number, a, b, c, d, e, f);

	switch (number) {
	case SYS_access:	return stand_in(faccessat, AT_FDCWD, a, b);
	case SYS_chmod:		return stand_in(fchmodat, AT_FDCWD, a, b);
	case SYS_chown:		return stand_in(fchownat, AT_FDCWD, a, b, c);
	case SYS_creat:		return stand_in(openat, AT_FDCWD, a, O_CREAT | O_WRONLY | O_TRUNC, b);
	case SYS_dup2:		return stand_in(dup3, a, b);
	case SYS_epoll_create:	return stand_in(epoll_create1, 0);
	case SYS_epoll_wait:	return stand_in(epoll_pwait, a, b, c, d);
	case SYS_eventfd:	return stand_in(eventfd2, a);
	case SYS_fork:		return stand_in(clone, SIGCHLD);
	case SYS_inotify_init:	return stand_in(inotify_init1, 0);
	case SYS_lchown:	return stand_in(fchownat, AT_FDCWD, a, b, c, AT_SYMLINK_NOFOLLOW);
	case SYS_link:		return stand_in(linkat, AT_FDCWD, a, AT_FDCWD, b);
	case SYS_lstat:		return stand_in(newfstatat, AT_FDCWD, a, b, AT_SYMLINK_NOFOLLOW);
	case SYS_mkdir:		return stand_in(mkdirat, AT_FDCWD, a, b);
	case SYS_mknod:		return stand_in(mknodat, AT_FDCWD, a, b, c);
	case SYS_open:		return stand_in(openat, AT_FDCWD, a, b, c);
	case SYS_pause:		return stand_in(ppoll, NULL);
	case SYS_pipe:		return stand_in(pipe2, a);
	case SYS_readlink:	return stand_in(readlinkat, AT_FDCWD, a, b, c);
	case SYS_rename:	return stand_in(renameat, AT_FDCWD, a, AT_FDCWD, b);
	case SYS_rmdir:		return stand_in(unlinkat, AT_FDCWD, a, AT_REMOVEDIR);
	case SYS_signalfd:	return stand_in(signalfd4, a, b, c);
	case SYS_stat:		return stand_in(newfstatat, AT_FDCWD, a, b);
	case SYS_symlink:	return stand_in(symlinkat, a, AT_FDCWD, b);
	case SYS_unlink:	return stand_in(unlinkat, AT_FDCWD, a);
	}
	/* No later line depends on any of the others. */
	errno = ENOSYS;
	return -1;
}
