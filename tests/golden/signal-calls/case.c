/* Handlers, masks, and the ways to send and take a signal. */
#include "../prelude.h"
#include <sys/signalfd.h>

#define bit(signal) (1ULL << ((signal) - 1))

struct kernel_action {
	void *handler;
	unsigned long flags;
	void *restorer;
	uint64_t mask;
};

static void handle(int signal)
{
}

int main(void)
{
	struct kernel_action ignore = { SIG_IGN, SA_RESTART | SA_NODEFER, NULL, bit(SIGINT) }, old;
	uint64_t user = bit(SIGUSR1) | bit(SIGUSR2), others = ~bit(SIGUSR2), set;
	stack_t stack = { (void *)0x1000, 0, 65536 }, previous;
	siginfo_t info = { .si_signo = SIGUSR1, .si_code = SI_QUEUE }, taken;
	struct timespec at_once = { 0, 0 };
	int self = getpid(), pidfd = must(sys(pidfd_open, self));

	info.si_pid = self;
	info.si_value.sival_int = 42;
	signal(SIGUSR2, handle);
	signal(SIGHUP, SIG_DFL);
	must(sys(rt_sigprocmask, SIG_SETMASK, &(uint64_t){ 0 }, NULL, 8));

	begin();
	sys(rt_sigaction, SIGHUP, &ignore, &old, 8);
	sys(rt_sigaction, SIGUSR2, NULL, &old, 8);
	sys(rt_sigaction, SIGKILL, &ignore, &old, 8);
	sys(sigaltstack, &stack, &previous);
	set = user;
	sys(rt_sigprocmask, SIG_BLOCK, &set, &set, 8);
	sys(rt_sigprocmask, SIG_SETMASK, &user, &set, 4);
	sys(kill, self, 0);
	sys(kill, self, SIGUSR1);
	sys(rt_sigpending, &set, 8);
	sys(rt_sigtimedwait, &user, &taken, &at_once, 8);
	sys(rt_sigtimedwait, &user, &taken, &at_once, 8);
	sys(tkill, self, SIGUSR1);
	sys(rt_sigtimedwait, &user, &taken, NULL, 8);
	sys(rt_sigqueueinfo, self, SIGUSR1, &info);
	sys(rt_sigtimedwait, &user, &taken, NULL, 8);
	sys(rt_tgsigqueueinfo, self, self, SIGUSR1, &info);
	sys(pidfd_send_signal, pidfd, SIGUSR1, &info, 0);
	sys(pidfd_send_signal, -1, SIGUSR1, NULL, 1 | 2);
	int fd = sys(signalfd4, -1, &user, 8, SFD_CLOEXEC | SFD_NONBLOCK);
	sys(signalfd, fd, &others, 8);
	sys(tgkill, self, self, SIGUSR2);
	sys(rt_sigsuspend, &others, 8);
	sys(restart_syscall);
	end();
}
