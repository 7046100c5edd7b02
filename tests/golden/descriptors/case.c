/* What descriptors stand for, when all are described. */
// rtrace: -y
// strace: -y
#include "../prelude.h"

int main(void)
{
	int pipes[2];

	begin();
	int fd = sys(openat, AT_FDCWD, "a<b>\303\251\n", O_RDWR | O_CREAT, 0600);
	sys(unlink, "a<b>\303\251\n");
	sys(dup2, fd, 10);
	sys(pipe2, pipes, 0);
	sys(dup2, pipes[0], 10);
	sys(fcntl, 10, F_DUPFD, 20);
	sys(memfd_create, "scratch", 0);
	sys(inotify_init);
	sys(open, "/proc/self/ns/net", O_RDONLY);
	end();
}
