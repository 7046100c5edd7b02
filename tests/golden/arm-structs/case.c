/* The layouts of a 32-bit Arm program, which aligns 64-bit members as i386 does not. */
// only: aarch64
// cc: -m32
// no-strace: the strace that the tests use has no 32-bit layouts
#include "../prelude.h"
#include <linux/fs.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { NEW_IPC_LAYOUT = 0x100 };

static void handle(int signal)
{
}

static void handle_with_info(int signal, siginfo_t *info, void *context)
{
}

int main(void)
{
	char buffer[256];
	char *words[] = { "one", "two", NULL };
	struct iovec out[] = { { "ab", 2 }, { "cde", 3 } }, in[] = { { buffer, 4 }, { buffer + 8, 4 } };
	struct msghdr message = { .msg_iov = in, .msg_iovlen = 2 };
	struct flock lock = { F_WRLCK, SEEK_SET, 1, 2 };
	struct flock64 far = { F_RDLCK, SEEK_SET, 1LL << 33, 2 };
	struct epoll_event event = { EPOLLOUT, { .u64 = 0x123 } }, events[2];
	uint64_t blocked = 1 << (SIGHUP - 1) | 1ULL << 40;
	siginfo_t info = { .si_signo = SIGUSR1, .si_code = SI_QUEUE };
	int fd = must(open("file", O_RDWR | O_CREAT | O_LARGEFILE, 0644)), self = getpid(), pair[2];
	int epoll = must(epoll_create1(0)), semaphores = must(semget(IPC_PRIVATE, 3, 0600));

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	must(epoll_ctl(epoll, EPOLL_CTL_ADD, pair[1], &(struct epoll_event){ EPOLLOUT, { .u64 = 7 } }));
	must(ftruncate64(fd, 5));
	info.si_uid = 5;
	info.si_int = 42;
	signal(SIGUSR1, handle);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_sigaction = handle_with_info, .sa_flags = SA_SIGINFO }, NULL);

	begin();
	sys(stat, "file", buffer);
	sys(ftruncate64, fd, 0, 3, 1);
	sys(fstat64, fd, buffer);
	sys(fstatat64, AT_FDCWD, "/dev/null", buffer, 0);
	sys(fcntl, fd, F_SETLK, &lock);
	sys(fcntl64, fd, F_SETLK64, &far);
	sys(ioctl, 99, BLKBSZSET, &(int){ 512 });
	sys(epoll_ctl, epoll, EPOLL_CTL_ADD, pair[0], &event);
	sys(epoll_wait, epoll, events, 2, 0);
	sys(writev, pair[0], out, 2);
	sys(recvmsg, pair[1], &message, 0);
	sys(semctl, semaphores, 0, IPC_STAT | NEW_IPC_LAYOUT, buffer);
	sys(semctl, semaphores, 0, IPC_STAT, buffer);
	sys(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, 8);
	sys(rt_sigaction, SIGINT, ((int[]){ 1, SA_RESTART, 0, 4, 1 }), NULL, 8);
	sys(rt_sigqueueinfo, self, SIGUSR1, &info);
	sys(kill, self, SIGUSR2);
	sys(nanosleep, ((int[]){ 0, 1000 }), NULL);
	sys(clock_nanosleep_time64, CLOCK_MONOTONIC, 0, ((int64_t[]){ 0, 1000 }), NULL);
	sys(setrlimit, 1, ((int[]){ 4096, -1 }));
	sys(ugetrlimit, 1, buffer);
	sys(execve, "missing", words, words);
	end();
}
