/* Copying, closing, locking and tuning descriptors. */
#include "../prelude.h"
#include <sys/file.h>

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0600));
	int memory = must(memfd_create("sealed", MFD_ALLOW_SEALING));
	int pipes[2];
	struct flock lock = { F_WRLCK, SEEK_SET, 1, 2 };
	struct f_owner_ex owner = { F_OWNER_PID, getpid() };
	uint64_t hint = 2;
	must(pipe(pipes));

	begin();
	sys(dup, fd);
	sys(dup2, fd, 10);
	sys(dup3, memory, 10, O_CLOEXEC);
	sys(close, 10);
	sys(close, 10);
	sys(fcntl, fd, F_DUPFD, 20);
	sys(fcntl, fd, F_DUPFD_CLOEXEC, 0);
	sys(close_range, 20, ~0U, CLOSE_RANGE_CLOEXEC);
	sys(fcntl, fd, F_GETFD);
	sys(fcntl, 20, F_GETFD);
	sys(fcntl, fd, F_SETFD, FD_CLOEXEC);
	sys(fcntl, fd, F_SETFL, O_APPEND | O_NONBLOCK);
	sys(fcntl, fd, F_GETFL);
	sys(fcntl, pipes[0], F_GETFL);
	sys(fcntl, fd, F_SETLK, &lock);
	sys(fcntl, fd, F_SETLKW, &lock);
	sys(fcntl, fd, F_OFD_GETLK, &lock);
	sys(fcntl, fd, F_GETLK, &lock);
	sys(fcntl, 99, F_GETLK, &lock);
	sys(fcntl, fd, F_SETOWN_EX, &owner);
	sys(fcntl, fd, F_GETOWN_EX, &owner);
	sys(fcntl, fd, F_SETOWN, 0);
	sys(fcntl, fd, F_GETOWN);
	sys(fcntl, fd, F_GETSIG);
	sys(fcntl, fd, F_SETSIG, SIGUSR1);
	sys(fcntl, fd, F_GETSIG);
	sys(fcntl, 99, F_SETLEASE, F_RDLCK);
	sys(fcntl, fd, F_GETLEASE);
	sys(fcntl, 99, F_NOTIFY, DN_CREATE | DN_MULTISHOT);
	sys(fcntl, pipes[0], F_SETPIPE_SZ, 8192);
	sys(fcntl, pipes[0], F_GETPIPE_SZ);
	sys(fcntl, memory, F_GET_SEALS);
	sys(fcntl, memory, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK);
	sys(fcntl, memory, F_GET_SEALS);
	sys(fcntl, fd, F_SET_RW_HINT, &hint);
	sys(fcntl, fd, F_GET_RW_HINT, &hint);
	sys(fcntl, fd, 999, 1);
	sys(flock, fd, LOCK_EX | LOCK_NB);
	end();
}
