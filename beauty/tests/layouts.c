/*
 * Structs as the kernel's headers lay them out. layouts.rs compiles this for each ABI, and decodes
 * the bytes as an argument of the syscall. A member whose value is a bare decimal number must be
 * decoded under its own name, and all members must be decoded alike under every ABI.
 */
#include <stddef.h>
/* This comes first, since it leaves the file types to the C library once any of that is included. */
#include <linux/stat.h>

#include <asm/stat.h>
#include <asm/statfs.h>
#include <asm/termbits.h>
#include <asm/termios.h>
#include <linux/aio_abi.h>
#include <linux/eventpoll.h>
#include <linux/fcntl.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/kcmp.h>
#include <linux/kexec.h>
#include <linux/landlock.h>
#include <linux/mount.h>
#include <linux/mqueue.h>
#include <linux/msg.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <linux/poll.h>
#include <linux/quota.h>
#include <linux/resource.h>
#include <linux/sched.h>
#include <linux/sched/types.h>
#include <linux/seccomp.h>
#include <linux/sem.h>
#include <linux/shm.h>
#include <linux/signal.h>
#include <linux/sysinfo.h>
#include <linux/time.h>
#include <linux/times.h>
#include <linux/timex.h>
#include <linux/uio.h>
#include <linux/utsname.h>

/* The argument that points to the struct. */
#define HERE 0x10000

#define UNWRAP(...) __VA_ARGS__
#define JOIN(a, b) a##b
#define CASE_ON_LINE(line) JOIN(case_, line)

/* Of the `syscalls`, the first that the ABI has is made with these arguments, and returns `result`. */
#define CASE(syscalls, arguments, result, type, ...)                                   \
	struct {                                                                       \
		char marker[8], names[56], initializer[704];                           \
		unsigned long long line, size, ret, args[9];                           \
		__typeof__(type) value;                                                \
	} CASE_ON_LINE(__LINE__) = { "<case>", syscalls, #__VA_ARGS__, __LINE__,       \
				     sizeof(type), result, { UNWRAP arguments }, { __VA_ARGS__ } };

#define IS_32_BIT (__SIZEOF_LONG__ == 4)

#define STAT_MEMBERS                                                                                \
	.st_dev = 0x801, .st_ino = 11, .st_mode = S_IFCHR | 0640, .st_nlink = 12, .st_uid = 13,     \
	.st_gid = 14, .st_rdev = 0x103, .st_size = 15, .st_blksize = 16, .st_blocks = 17,           \
	.st_atime = (18), .st_atime_nsec = (19), .st_mtime = (20), .st_mtime_nsec = (21),           \
	.st_ctime = (22), .st_ctime_nsec = (23)
#define STATFS_MEMBERS                                                                              \
	.f_type = 0xef53, .f_bsize = 11, .f_blocks = 12, .f_bfree = 13, .f_bavail = 14,             \
	.f_files = 15, .f_ffree = 16, .f_fsid = { { 17, 18 } }, .f_namelen = 19, .f_frsize = 20,    \
	.f_flags = 0x21
#define LOCK_MEMBERS .l_type = (F_WRLCK), .l_whence = (SEEK_END), .l_start = 11, .l_len = 12, .l_pid = 13
#define PERMISSIONS { .key = 1, .uid = 2, .gid = 3, .cuid = 4, .cgid = 5, .mode = 0640 }
#define TIMEX_MEMBERS                                                                               \
	.modes = ADJ_STATUS, .offset = -11, .freq = 12, .maxerror = 13, .esterror = 14,             \
	.status = STA_PLL, .constant = 15, .precision = 16, .tolerance = 17, .time = { 18, 19 },    \
	.tick = 20, .ppsfreq = 21, .jitter = 22, .shift = 23, .stabil = 24, .jitcnt = 25,           \
	.calcnt = 26, .errcnt = 27, .stbcnt = 28, .tai = 29
/* Expands the members before CASE quotes them. */
#define CASE_OF(...) CASE(__VA_ARGS__)

/* Files. */
CASE_OF("fstat", (3, HERE), 0, struct stat, STAT_MEMBERS)
CASE_OF("fstatfs", (3, HERE), 0, struct statfs, STATFS_MEMBERS)
CASE_OF("fcntl", (3, F_GETLK, HERE), 0, struct flock, LOCK_MEMBERS)
CASE_OF("fcntl64 fcntl", (3, F_OFD_GETLK, HERE), 0, struct flock64, LOCK_MEMBERS)
#if IS_32_BIT
CASE_OF("fstat64", (3, HERE), 0, struct stat64, STAT_MEMBERS)
CASE_OF("fstatfs64", (3, 84, HERE), 0, struct statfs64, STATFS_MEMBERS)
#endif
CASE("statx", (3, 0, 0, 0, HERE), 0, struct statx, .stx_mask = 0x1fff, .stx_blksize = 11, .stx_nlink = 12,
     .stx_uid = 13, .stx_gid = 14, .stx_mode = S_IFREG, .stx_ino = 15, .stx_size = 16, .stx_blocks = 17,
     .stx_mtime = { .tv_sec = 18, .tv_nsec = 19 }, .stx_dev_minor = 20, .stx_mnt_id = 21)
CASE("fcntl", (3, F_GETOWN_EX, HERE), 0, struct f_owner_ex, .type = F_OWNER_PID, .pid = 11)
CASE("openat2", (3, 0, HERE, 24), 0, struct open_how, .flags = O_CREAT | O_DIRECT | O_NOFOLLOW, .mode = 0600)
CASE("openat2", (3, 0, HERE, 24), 0, struct open_how, .flags = O_DIRECTORY | O_LARGEFILE, .resolve = RESOLVE_BENEATH)
CASE("utimensat", (3, 0, HERE), 0, struct __kernel_old_timespec[2], { 11, 12 }, { .tv_sec = 13, .tv_nsec = 14 })
CASE("utimensat_time64 utimensat", (3, 0, HERE), 0, struct __kernel_timespec[2], { 11, 12 }, { .tv_sec = 13 })
CASE("mount_setattr", (3, 0, 0, HERE, 32), 0, struct mount_attr, .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = 11)
CASE("quotactl_fd", (3, QCMD(Q_GETNEXTQUOTA + 0U, 0), 0, HERE), 0, struct if_nextdqblk, .dqb_curinodes = 11, .dqb_id = 12)
CASE("quotactl_fd", (3, QCMD(Q_GETINFO + 0U, 0), 0, HERE), 0, struct if_dqinfo, .dqi_igrace = 11, .dqi_valid = IIF_FLAGS)
CASE("process_madvise", (3, HERE, 2), 0, struct iovec[2], { (void *)0x11, 12 }, { .iov_len = 13 })

/* ioctl. */
CASE("ioctl", (3, TCGETS, HERE), 0, struct termios, .c_iflag = ICRNL, .c_lflag = ECHO, .c_line = 11, .c_cc = { 12, [18] = (13) })
CASE("ioctl", (3, TCGETS2, HERE), 0, struct termios2, .c_cflag = B9600 | CS8, .c_ispeed = 11, .c_ospeed = 12)
CASE("ioctl", (3, TCGETA, HERE), 0, struct termio, .c_oflag = OPOST, .c_line = 11)
CASE("ioctl", (3, TIOCGWINSZ, HERE), 0, struct winsize, .ws_row = 11, .ws_ypixel = 12)
CASE("ioctl", (3, FICLONERANGE, HERE), 0, struct file_clone_range, .src_fd = 11, .src_offset = 12, .dest_offset = 13)
CASE("ioctl", (3, FITRIM, HERE), 0, struct fstrim_range, .start = 11, .len = 12, .minlen = 13)
CASE("ioctl", (3, FS_IOC_GETFLAGS, HERE), 0, int, FS_APPEND_FL)
CASE("ioctl", (3, BLKGETSIZE64, HERE), 0, __u64, 1ULL << 40)
CASE("ioctl", (3, PERF_EVENT_IOC_ID, HERE), 0, __u64, 1ULL << 40)

/* Waiting. */
CASE("epoll_pwait", (3, HERE, 2), 2, struct epoll_event[2], { EPOLLIN, 1ULL << 40 }, { EPOLLOUT, .data = 12 })
CASE("ppoll", (HERE, 2), 1, struct pollfd[2], { 11, POLLIN }, { .fd = 12, POLLOUT, POLLHUP })
CASE("futex_waitv", (HERE, 2), 0, struct futex_waitv[2], { 11, 0x12, FUTEX_32 }, { .val = 13 })
CASE("io_getevents", (1, 1, 2, HERE), 2, struct io_event[2], { 11, 12, 13, 14 }, { .res = -15, .res2 = 16 })
CASE("io_cancel", (1, HERE), 0, struct iocb, .aio_data = 11, .aio_fildes = 12, .aio_nbytes = 13, .aio_offset = 14)
CASE("io_uring_setup", (1, HERE), 3, struct io_uring_params, .sq_thread_idle = 11, .sq_entries = 12, .cq_off = { .cqes = 13 })

/* Time. */
CASE("clock_gettime", (0, HERE), 0, struct __kernel_old_timespec, .tv_sec = -11, .tv_nsec = 12)
CASE("getitimer", (0, HERE), 0, struct itimerval, { 11, 12 }, { .tv_sec = 13, .tv_usec = 14 })
CASE("timer_gettime", (0, HERE), 0, struct itimerspec, { 11, 12 }, { .tv_sec = 13, .tv_nsec = 14 })
CASE("timer_gettime64 timer_gettime", (0, HERE), 0, struct __kernel_itimerspec, { 1LL << 40, 12 }, { .tv_nsec = 14 })
CASE_OF("adjtimex", (HERE), 0, struct timex, TIMEX_MEMBERS)
CASE_OF("clock_adjtime64 clock_adjtime", (0, HERE), 0, struct __kernel_timex, TIMEX_MEMBERS)
CASE("timer_create", (0, HERE), 0, struct sigevent, .sigev_value = { .sival_int = 11 }, .sigev_signo = SIGHUP,
     .sigev_notify = SIGEV_THREAD_ID, .sigev_notify_thread_id = 12)

/* Signals. */
#define ACTION_MEMBERS .sa_handler = (void *)0x11, .sa_flags = SA_RESTORER | SA_SIGINFO, .sa_restorer = (void *)0x12
CASE_OF("sigaction rt_sigaction", (1, HERE, 0, 8), 0, struct sigaction, ACTION_MEMBERS, .sa_mask = { 5 })
CASE("sigaltstack", (HERE), 0, stack_t, .ss_sp = (void *)0x11, .ss_flags = SS_ONSTACK, .ss_size = 12)
CASE("rt_sigqueueinfo", (1, 1, HERE), 0, siginfo_t, .si_signo = SIGHUP, .si_code = SI_QUEUE, ._sifields._rt = { 11, 12, { 13 } })
CASE("rt_sigqueueinfo", (1, 1, HERE), 0, siginfo_t, .si_signo = SIGCHLD, .si_code = CLD_EXITED, .si_status = 11, .si_stime = 12)
CASE("rt_sigqueueinfo", (1, 1, HERE), 0, siginfo_t, .si_signo = SIGIO, .si_code = POLL_IN, .si_band = 11, .si_fd = 12)
CASE("rt_sigqueueinfo", (1, 1, HERE), 0, siginfo_t, .si_signo = SIGALRM, .si_code = SI_TIMER, ._sifields._timer = { 11, 12, { 13 } })
CASE("rt_sigqueueinfo", (1, 1, HERE), 0, siginfo_t, .si_signo = SIGSEGV, .si_code = SEGV_MTESERR, .si_addr = (void *)0x11)

/* Processes. */
CASE("getrusage", (0, HERE), 0, struct rusage, .ru_stime = { 11, 12 }, .ru_maxrss = 13, .ru_nivcsw = 14)
CASE("ugetrlimit getrlimit", (0, HERE), 0, struct rlimit, .rlim_cur = 11, .rlim_max = 12)
CASE("prlimit64", (0, 0, HERE), 0, struct rlimit64, .rlim_cur = 11, .rlim_max = 1ULL << 40)
CASE("times", (HERE), 0, struct tms, .tms_utime = 11, .tms_cstime = 12)
CASE("clone3", (HERE, 88), 1, struct clone_args, .flags = CLONE_VM, .exit_signal = SIGCHLD, .stack_size = 11, .cgroup = 12)
CASE("sched_setattr", (0, HERE), 0, struct sched_attr, .size = 56, .sched_nice = -11, .sched_period = 12)
CASE("kcmp", (1, 1, KCMP_EPOLL_TFD, 3, HERE), 0, struct kcmp_epoll_slot, .efd = 11, .toff = 12)
CASE("seccomp", (SECCOMP_SET_MODE_FILTER, 0, HERE), 0, struct sock_fprog, .len = 11, .filter = (void *)0x12)
CASE("landlock_add_rule", (3, LANDLOCK_RULE_PATH_BENEATH, HERE), 0, struct landlock_path_beneath_attr, 1, .parent_fd = 11)
CASE("perf_event_open", (HERE), 3, struct perf_event_attr, .type = PERF_TYPE_SOFTWARE, .size = 128, .sample_period = 11)

/* The system. */
CASE("sysinfo", (HERE), 0, struct sysinfo, .uptime = 11, .loads = { 12, 13, 14 }, .freeswap = 15, .procs = 16,
     .freehigh = 17, .mem_unit = 18)
CASE("uname", (HERE), 0, struct new_utsname, .sysname = "a", .domainname = "b")
CASE("kexec_load", (0, 2, HERE), 0, struct kexec_segment[2], { .bufsz = 11 }, { .memsz = 12 })

/* IPC. */
CASE("mq_getsetattr", (3, HERE), 0, struct mq_attr, .mq_flags = O_NONBLOCK, .mq_maxmsg = 11, .mq_curmsgs = 12)
CASE("semtimedop_time64 semop", (1, HERE, 2), 0, struct sembuf[2], { 11, 12 }, { .sem_num = 13, .sem_op = -14 })
CASE_OF("msgctl", (1, IPC_64 | IPC_STAT, HERE), 0, struct msqid64_ds, PERMISSIONS, .msg_stime = 11, .msg_rtime = 12,
	.msg_ctime = 13, .msg_cbytes = 14, .msg_qnum = 15, .msg_qbytes = 16, .msg_lspid = 17, .msg_lrpid = 18)
CASE_OF("semctl", (1, 0, IPC_64 | IPC_STAT, HERE), 0, struct semid64_ds, PERMISSIONS, .sem_otime = 11,
	.sem_ctime = 12, .sem_nsems = 13)
CASE_OF("shmctl", (1, IPC_64 | IPC_STAT, HERE), 0, struct shmid64_ds, PERMISSIONS, .shm_segsz = 11, .shm_atime = 12,
	.shm_dtime = 13, .shm_ctime = 14, .shm_cpid = 15, .shm_lpid = 16, .shm_nattch = 17)
CASE("msgctl", (1, IPC_64 | IPC_INFO, HERE), 0, struct msginfo, .msgpool = 11, .msgseg = 12)
CASE("semctl", (1, 0, IPC_64 | IPC_INFO, HERE), 0, struct seminfo, .semmap = 11, .semaem = 12)
CASE("shmctl", (1, IPC_64 | IPC_INFO, HERE), 0, struct shminfo64, .shmmax = 11, .shmall = 12)
CASE("shmctl", (1, IPC_64 | SHM_INFO, HERE), 0, struct shm_info, .used_ids = 11, .shm_tot = 12, .swap_successes = 13)
