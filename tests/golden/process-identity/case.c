/* The ids of a process, handles on it, and its namespaces. */
#include "../prelude.h"
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <sys/personality.h>

int main(void)
{
	int self = getpid(), ids[3], groups[] = { 5, 6 };
	struct kcmp_epoll_slot slot = { 40, 41, 2 };

	begin();
	sys(getpid);
	sys(gettid);
	sys(getppid);
	sys(setsid);
	sys(getpgrp);
	sys(getpgid, self);
	sys(getsid, 0);
	sys(setpgid, 0, self);
	sys(set_tid_address, NULL);
	sys(personality, PER_LINUX32 | ADDR_NO_RANDOMIZE);
	sys(personality, 0xffffffff);

	int pidfd = sys(pidfd_open, self, O_NONBLOCK);
	sys(pidfd_getfd, pidfd, 0, 0);
	sys(process_mrelease, pidfd, 0);
	sys(kcmp, self, self, KCMP_FILE, 0, 0);
	sys(kcmp, self, self, KCMP_VM, 1, 2);
	sys(kcmp, self, self, KCMP_EPOLL_TFD, 0, &slot);
	sys(unshare, CLONE_NEWUTS | CLONE_FS);
	sys(setns, pidfd, CLONE_NEWUTS);

	sys(setgroups, 0, NULL);
	sys(getgroups, 0, ids);
	sys(setgroups, 2, groups);
	sys(getgroups, 0, NULL);
	sys(getgroups, 3, ids);
	sys(setgid, 0);
	sys(setregid, 1, -1);
	sys(setresgid, -1, 2, 3);
	sys(setfsgid, 4);
	sys(getresgid, &ids[0], &ids[1], &ids[2]);
	sys(getgid);
	sys(getegid);
	sys(setuid, 0);
	sys(setreuid, 1, -1);
	sys(setfsuid, 0);
	sys(setresuid, -1, 2, 3);
	sys(getresuid, &ids[0], &ids[1], &ids[2]);
	sys(getuid);
	sys(geteuid);
	end();
}
