/* Reading and writing, with one buffer and with many. */
#include "../prelude.h"
#include <sys/uio.h>

int main(void)
{
	int fd = must(open("data", O_RDWR | O_CREAT, 0600));
	char in[64], more[64];
	struct iovec out[] = { { "ab", 2 }, { NULL, 0 }, { "0123456789012345678901234567890123", 34 } };
	struct iovec into[] = { { in, 3 }, { more, 64 }, { in + 8, 8 } };
	struct iovec bad[] = { { BAD_ADDRESS, 1 } }, many[34];
	for (int i = 0; i < 34; i++)
		many[i] = (struct iovec){ "x", 1 };

	begin();
	sys(write, fd, "a\0001\0008\1\177\377\"\\\t\v\f\r\n\33[\303\251\302\233", 21);
	sys(write, fd, "01234567890123456789012345678901", 32);
	sys(write, fd, "", 0);
	sys(write, fd, BAD_ADDRESS, 1);
	sys(write, -1, NULL, 1);
	sys(lseek, fd, 0, SEEK_SET);
	sys(read, fd, in, sizeof in);
	sys(read, fd, in, sizeof in);
	sys(read, 99, in, 1);
	sys(lseek, fd, -5, SEEK_END);
	sys(lseek, fd, 0, 77);
	sys(ftruncate, fd, 0);
	sys(pwrite64, fd, "far", 3, 1L << 33);
	sys(pread64, fd, in, 8, 1L << 33);
	sys(truncate, "data", 0);
	sys(pwritev, fd, out, 3, 0);
	sys(preadv, fd, into, 3, 30);
	sys(pwritev2, fd, out, 1, -1, 0, RWF_DSYNC | RWF_APPEND);
	sys(preadv2, fd, into, 1, 1, 0, RWF_HIPRI);
	sys(writev, fd, many, 34);
	sys(writev, fd, bad, 1);
	sys(writev, fd, BAD_ADDRESS, 1);
	sys(writev, fd, out, 0);
	sys(lseek, fd, 2, SEEK_SET);
	sys(readv, fd, into, 2);
	sys(readv, 99, into, 2);
	sys(fsync, fd);
	sys(fdatasync, fd);
	sys(syncfs, fd);
	sys(sync);
	sys(readahead, 99, 4096, 8192);
	sys(fadvise64, fd, 1, 2, POSIX_FADV_SEQUENTIAL);
	sys(fallocate, fd, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, 1, 2);
	sys(sync_file_range, fd, 1, 2, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
	sys_number(9999, 1, 0, 3);
	end();
}
