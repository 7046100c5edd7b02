/* A 32-bit program: its own numbers and layouts, and 64-bit values in two registers. */
// only: x86_64
// cc: -m32
// no-strace: the strace that the tests use has no 32-bit layouts
#include "../prelude.h"
#include <sys/mount.h>
#include <sys/uio.h>

int main(void)
{
	char buffer[256];
	struct iovec out[] = { { "ab", 2 }, { "cde", 3 } }, in[] = { { buffer, 4 }, { buffer + 8, 4 } };
	struct flock lock = { F_WRLCK, SEEK_SET, 1, 2 };
	struct flock64 far = { F_RDLCK, SEEK_SET, 1LL << 33, 2 };
	struct timespec times[] = { { 1000000000, 5 }, { 0, UTIME_OMIT } };
	int64_t wide_times[] = { 1LL << 33, 0, 0, UTIME_NOW }, position;
	char *words[] = { "one", "two", NULL };
	int fd = must(open("file", O_RDWR | O_CREAT | O_LARGEFILE, 0644));
	must(mkdir("small", 0755));
	must(mount("none", "small", "tmpfs", 0, "size=64k,nr_inodes=8"));
	int dir = must(open("small", O_RDONLY));

	begin();
	sys(writev, fd, out, 2);
	sys(preadv, fd, in, 2, 0, 0);
	sys(stat, "file", buffer);
	sys(pwrite64, fd, "x", 1, 1, 2);
	sys(pread64, fd, buffer, 8, 1, 2);
	sys(_llseek, fd, 1, 2, &position, SEEK_SET);
	sys(lseek, 99, -1, SEEK_END);
	sys(fstat64, fd, buffer);
	sys(fstatat64, AT_FDCWD, "/dev/null", buffer, 0);
	sys(ftruncate64, fd, 3, 1);
	sys(fallocate, 99, 0, 0, 1, 2, 3);
	sys(fadvise64_64, fd, 0, 1, 2, 0, POSIX_FADV_RANDOM);
	sys(fcntl, fd, F_SETLK, &lock);
	sys(fcntl64, fd, F_SETLK64, &far);
	sys(utimensat, AT_FDCWD, "file", times, 0);
	sys(utimensat_time64, AT_FDCWD, "file", wide_times, 0);
	sys(chown, "file", 0xffff, 1);
	sys(chown32, "file", 0xffff, -1);
	sys(statfs, "small", buffer);
	sys(fstatfs64, dir, 84, buffer);
	sys(getdents, dir, buffer, sizeof buffer);
	sys(mmap2, 0, 4096, PROT_READ, MAP_PRIVATE, 99, 2);
	sys(execve, "missing", words, words);
	end();
}
