/* Calls that read differently on arm64 and on x86-64. Given a program, it then executes that. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/audit.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void handle(int signal)
{
}

int main(int argc, char **argv)
{
	siginfo_t denied = { .si_signo = SIGSYS, .si_code = 1 };
	int fd = open("note", O_RDWR | O_CREAT | O_NOFOLLOW, 0644);
	struct stat64 status;

	pwrite64(fd, "hello", 5, 1LL << 32);
	fstat64(fd, &status);
	syscall(SYS_clone, CLONE_THREAD | CLONE_SETTLS | CLONE_CHILD_SETTID, 0, NULL, 0x111, 0x222);
#ifdef __aarch64__
	prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
	write(fd, (void *)((uintptr_t)"tagged" | 0x5aUL << 56), 6);
	denied.si_syscall = SYS_openat;
	denied.si_arch = AUDIT_ARCH_AARCH64;
	signal(SIGSYS, handle);
	syscall(SYS_rt_sigqueueinfo, getpid(), SIGSYS, &denied);
#endif
	if (argc > 1)
		execv(argv[1], argv + 1);
}
