/* Two places where strace's text misleads, and the other formats do better. */
#include "../prelude.h"

#include <sys/uio.h>

int main(void)
{
	char buffer[] = "stale";
	struct iovec sent = { "new", 3 }, received = { buffer, 5 };
	sigset_t chosen = { { 1 << (SIGUSR1 - 1) } };
	siginfo_t info;
	int ends[2];

	must(pipe(ends));
	must(sigprocmask(SIG_BLOCK, &chosen, NULL));
	must(fcntl(ends[0], F_SETOWN, getpid()));
	must(fcntl(ends[0], F_SETSIG, SIGUSR1));
	must(fcntl(ends[0], F_SETFL, O_ASYNC));

	begin();
	sys(vmsplice, ends[1], &sent, 1, 0);
	sys(vmsplice, ends[0], &received, 1, 0);
	sys(rt_sigtimedwait, &chosen, &info, NULL, 8);
	end();
}
