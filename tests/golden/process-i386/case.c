/* The layouts that differ in a 32-bit program. */
// only: x86_64
// cc: -m32
// no-strace: its usual builds read these structs with their 64-bit layouts
#include "../prelude.h"

static void handle(int signal)
{
}

static void handle_with_info(int signal, siginfo_t *info, void *context)
{
}

int main(void)
{
	uint64_t blocked = 1 << (SIGHUP - 1) | 1ULL << 40;
	siginfo_t info = { .si_signo = SIGUSR1, .si_code = SI_QUEUE };
	int self = getpid(), words[32], status;

	info.si_uid = 5;
	info.si_int = 42;
	signal(SIGUSR1, handle);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_sigaction = handle_with_info, .sa_flags = SA_SIGINFO }, NULL);

	begin();
	sys(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, 8);
	sys(sigprocmask, SIG_BLOCK, &(int){ 2 }, words);
	sys(rt_sigaction, SIGINT, ((int[]){ 1, SA_RESTART, 0, 4, 1 }), NULL, 8);
	sys(sigaction, SIGINT, NULL, words);
	sys(sigaltstack, NULL, words);
	sys(rt_sigqueueinfo, self, SIGUSR1, &info);
	sys(kill, self, SIGUSR2);
	sys(nanosleep, ((int[]){ 0, 1000 }), NULL);
	sys(clock_nanosleep_time64, CLOCK_MONOTONIC, 0, ((int64_t[]){ 0, 1000 }), NULL);
	sys(futex, &self, 0, 0, ((int[]){ 1, 2 }));
	sys(futex_time64, &self, 0, 0, ((int64_t[]){ 1, 2 }));
	sys(setitimer, 1, ((int[]){ 1, 2, 1000, 4 }), words);
	sys(setrlimit, 1, ((int[]){ 4096, -1 }));
	sys(ugetrlimit, 1, words);
	sys(getrusage, -1, words);
	sys(setresgid, 1, 2, 3);
	sys(setregid, 0xffff, 0xffff);
	sys(getresgid, words, words + 1, words + 2);
	sys(getresgid32, words, words + 1, words + 2);
	sys(waitpid, -1, &status, WNOHANG);
	sys(clone, 0x10000 | 0x80000, 0, NULL, ((int[]){ 12, 0x1000, 0xfffff, 0x51 }), NULL);
	end();
}
