/* Members that only JSON shows. */
#include "../prelude.h"

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0644));
	int dir = must(open(".", O_RDONLY));
	struct timespec times[] = { { 1, 2 }, { 3, 4 } };
	long buffer[64];
	must(write(fd, "hello", 5));
	must(fchown(fd, 6, 7));
	must(futimens(fd, times));

	begin();
	sys(fstat, fd, buffer);
	sys(statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, buffer);
	sys(getdents64, dir, buffer, 24);
	sys(getdents, dir, buffer, 24);
	end();
}
