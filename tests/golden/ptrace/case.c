/* ptrace. The registers have no decoder, and are printed from the kernel's BTF. */
// no-strace: a task has only one tracer
#include "../prelude.h"
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

static long word = 0x1234;

int main(void)
{
#ifdef __x86_64__
	struct user_regs_struct registers = { .rax = 1, .rdi = 2, .eflags = 3 };
#else
	struct user_regs_struct registers;
#endif
	int status, child = must(fork());
	siginfo_t info;
	long value;

	while (!child)
		pause();
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);

	begin();
#ifdef __x86_64__
	sys(ptrace, PTRACE_SETREGS, child, NULL, &registers);
#endif
	sys(ptrace, PTRACE_SEIZE, child, NULL, PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD);
	sys(ptrace, PTRACE_INTERRUPT, child);
	sys(wait4, child, &status, 0, NULL);
	sys(ptrace, PTRACE_PEEKDATA, child, &word, &value);
	sys(ptrace, PTRACE_POKEDATA, child, &word, 0);
	sys(ptrace, PTRACE_GETSIGINFO, child, NULL, &info);
	sys(ptrace, PTRACE_GETREGSET, child, NT_PRSTATUS, (&(struct iovec){ &registers, sizeof registers }));
	sys(ptrace, PTRACE_DETACH, child, NULL, SIGCONT);
	end();
	kill(child, SIGKILL);
	wait(NULL);
}
