/* Each arm of siginfo, and each table of codes. The receiver does not exist, so nothing is sent. */
#include "../prelude.h"
#include <linux/audit.h>
#include <sys/time.h>

#define queue(signal, code, ...)                  \
	sys(rt_sigqueueinfo, 0x3fffffff, signal, \
	    (&(siginfo_t){ .si_signo = signal, .si_code = code, __VA_ARGS__ }))

static void handle(int signal)
{
}

#ifdef __aarch64__
enum { NATIVE_ABI = AUDIT_ARCH_AARCH64, NARROW_ABI = AUDIT_ARCH_ARM };
#else
enum { NATIVE_ABI = AUDIT_ARCH_X86_64, NARROW_ABI = AUDIT_ARCH_I386 };
#endif

int main(void)
{
	signal(SIGALRM, handle);

	begin();
	queue(SIGILL, ILL_ILLOPC, .si_addr = BAD_ADDRESS);
	queue(SIGFPE, FPE_INTDIV, .si_addr = BAD_ADDRESS);
	queue(SIGSEGV, SEGV_MAPERR);
	queue(SIGBUS, BUS_ADRERR, .si_addr = BAD_ADDRESS);
	queue(SIGTRAP, TRAP_BRKPT, .si_addr = BAD_ADDRESS);
	queue(SIGCHLD, CLD_KILLED, .si_status = SIGTERM, .si_utime = 150);
	queue(SIGIO, POLL_IN, .si_band = 65, .si_fd = 4);
	queue(SIGSYS, 1, .si_errno = EPERM, .si_syscall = SYS_getpid, .si_arch = NATIVE_ABI);
	queue(SIGSYS, 1, .si_syscall = 20, .si_arch = NARROW_ABI);
	queue(SIGRTMIN, SI_TIMER, .si_timerid = 3, .si_overrun = 2);
	queue(SIGUSR1, 77);
	end();

	/* The timer repeats in case it comes too soon. */
	setitimer(ITIMER_REAL, &(struct itimerval){ { 1, 0 }, { 0, 300000 } }, NULL);
	begin();
	sys(pause);
	end();
}
