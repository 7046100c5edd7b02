/* Making tasks and waiting for them. SIGCHLD is blocked, so that no line depends on when it comes. */
#include "../prelude.h"
#include <linux/sched.h>
#include <sys/resource.h>

#define in_child(pid, step) ({ int pid_ = (pid); if (!pid_) step; pid_; })

/* arm64 takes the last two arguments of clone in the other order. */
#ifdef __aarch64__
#define sys_clone(flags, stack, parent, child, tls) sys(clone, flags, stack, parent, tls, child)
#else
#define sys_clone(...) sys(clone, __VA_ARGS__)
#endif

int main(void)
{
	int status, tid, pidfd, pid;
	struct rusage usage;
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);

	begin();
	pid = in_child(sys(fork), sys(exit, 3));
	sys(wait4, pid, &status, 0, &usage);

	pid = in_child(sys_clone(CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD, NULL, &tid, &tid, 0),
		       sys(exit_group, 0));
	sys(waitid, P_PID, pid, &info, WEXITED, NULL);

	struct clone_args args = { .flags = CLONE_PIDFD | CLONE_NEWUTS | CLONE_CLEAR_SIGHAND,
				   .pidfd = (uintptr_t)&pidfd, .exit_signal = SIGCHLD };
	in_child(sys(clone3, &args, sizeof args), sys(exit_group, 1));
	sys(waitid, P_PIDFD, pidfd, &info, WEXITED | __WALL, &usage);

	if (!vfork())
		_exit(0);
	sys(wait4, -1, NULL, 0, NULL);
	sys(wait4, -1, &status, WNOHANG | WUNTRACED, NULL);

	/* A thread must share its signal handlers, so these fail. */
	sys_clone(CLONE_THREAD | CLONE_SETTLS | CLONE_PIDFD, 0x1000, &tid, NULL, 0x2000);
	args = (struct clone_args){ .flags = CLONE_THREAD | CLONE_INTO_CGROUP, .cgroup = 9,
				    .set_tid = (uintptr_t)(int[]){ 7, 8 }, .set_tid_size = 2 };
	sys(clone3, &args, sizeof args);
	sys(clone3, &args, 8);
	end();

	pid = in_child(fork(), for (;;) pause());
	begin();
	sys(wait4, pid, &status, WNOHANG, &usage);
	sys(kill, pid, SIGSTOP);
	sys(wait4, pid, &status, WUNTRACED, NULL);
	sys(kill, pid, SIGCONT);
	sys(wait4, pid, &status, WCONTINUED, NULL);
	sys(kill, pid, SIGKILL);
	sys(wait4, pid, &status, 0, NULL);
	end();
}
