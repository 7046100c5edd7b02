/*
 * What most of the recordings here recorded. README.md says how they were made.
 *
 * Their stacks name lines of this file, so do not move the code below: the call
 * of write() has to stay on line 18.
 *
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
	char bytes[8];
	int fd = open("note", O_RDWR | O_CREAT, 0644);

	write(fd, "hello\n", 6);
	pread(fd, bytes, 8, 1);
	open("missing", O_RDONLY);
	if (fork() == 0)
		kill(getpid(), SIGTERM);
	wait(NULL);
	return 3;
}
