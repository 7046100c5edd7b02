//! The classes of the syscalls that no family describes.

use crate::prelude::*;

const fn classes(names: &'static str, classes: u8) -> Row {
    row(names, classes, &[]).partial("arguments are decoded by their C types only")
}

pub static ROWS: &[Row] = &[
    classes(
        "_llseek _newselect bpf cachestat close copy_file_range dup dup2 dup3 epoll_create
         epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2
         fadvise64 fadvise64_64 fallocate fanotify_init fchdir fchmod fchown fchown32 fcntl
         fcntl64 fdatasync fgetxattr finit_module flistxattr flock fremovexattr fsetxattr
         fsmount fsopen fstat fstat64 fstatfs fstatfs64 fsync ftruncate ftruncate64 getdents
         getdents64 inotify_init inotify_init1 inotify_rm_watch io_uring_setup ioctl
         kexec_file_load landlock_add_rule landlock_create_ruleset landlock_restrict_self
         lseek memfd_create memfd_secret mq_getsetattr mq_notify mq_open mq_timedreceive
         mq_timedreceive_time64 mq_timedsend mq_timedsend_time64 oldfstat open_by_handle_at
         perf_event_open pidfd_getfd pidfd_open pipe pipe2 poll ppoll ppoll_time64 pread64
         preadv preadv2 process_madvise process_mrelease pselect6 pselect6_time64 pwrite64
         pwritev pwritev2 quotactl_fd read readahead readdir readv select setns socketcall
         splice sync_file_range syncfs tee timerfd_create timerfd_gettime timerfd_gettime64
         timerfd_settime timerfd_settime64 userfaultfd vmsplice write writev",
        DESC,
    ),
    classes(
        "accept accept4 bind connect getpeername getpmsg getsockname getsockopt listen putpmsg
         recvfrom recvmmsg recvmmsg_time64 recvmsg sendmmsg sendmsg sendto setsockopt shutdown
         socket socketpair",
        NETWORK,
    ),
    classes(
        "access acct chdir chmod chown chown32 chroot getcwd getxattr lchown lchown32
         lgetxattr link listxattr llistxattr lremovexattr lsetxattr lstat lstat64 mkdir mknod
         mount oldlstat oldstat pivot_root quotactl readlink removexattr rename rmdir setxattr
         stat stat64 statfs statfs64 swapoff swapon symlink truncate truncate64 umount umount2
         unlink uselib utime utimes",
        FILE,
    ),
    classes(
        "break brk get_mempolicy io_destroy io_setup madvise map_shadow_stack mbind
         migrate_pages mincore mlock mlock2 mlockall move_pages mprotect mremap mseal msync
         munlock munlockall munmap pkey_mprotect remap_file_pages set_mempolicy
         set_mempolicy_home_node",
        MEMORY,
    ),
    classes(
        "clone clone3 exit exit_group fork vfork wait4 waitid waitpid",
        PROCESS,
    ),
    classes(
        "creat faccessat faccessat2 fanotify_mark fchmodat fchmodat2 fchownat file_getattr
         file_setattr fsconfig fspick fstatat64 futimesat getxattrat inotify_add_watch linkat
         listxattrat mkdirat mknodat mount_setattr move_mount name_to_handle_at newfstatat
         open open_tree open_tree_attr openat openat2 readlinkat removexattrat renameat
         renameat2 setxattrat statx symlinkat unlinkat utimensat utimensat_time64",
        DESC | FILE,
    ),
    classes("execve", FILE | PROCESS),
    classes("execveat", DESC | FILE | PROCESS),
    classes("io_uring_enter signalfd signalfd4", DESC | SIGNAL),
    classes("io_uring_register mmap mmap2", DESC | MEMORY),
    classes(
        "kill rt_sigqueueinfo rt_tgsigqueueinfo tgkill tkill",
        PROCESS | SIGNAL,
    ),
    classes(
        "msgctl msgget msgrcv msgsnd semctl semget semop semtimedop semtimedop_time64 shmctl
         shmget",
        IPC,
    ),
    classes(
        "pause rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn rt_sigsuspend
         rt_sigtimedwait rt_sigtimedwait_time64 sgetmask sigaction sigaltstack signal
         sigpending sigprocmask sigreturn sigsuspend ssetmask",
        SIGNAL,
    ),
    classes("pidfd_send_signal", DESC | PROCESS | SIGNAL),
    classes("sendfile sendfile64", DESC | NETWORK),
    classes("shmat shmdt", IPC | MEMORY),
];
