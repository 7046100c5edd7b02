/* A 32-bit Arm program: its own numbers and flags, 64-bit values in aligned pairs, and private calls. */
// only: aarch64
// cc: -m32
#include "../prelude.h"
#include <sched.h>
#include <sys/socket.h>

enum { CACHEFLUSH = 0xf0002, SET_TLS = 0xf0005, UNKNOWN_PRIVATE_CALL = 0xf0100 };

/* A register that is skipped may hold anything. */
#define SKIPPED 0x77

int main(void)
{
	char buffer[16];
	int64_t position;
	int fd = must(open("file", O_RDWR | O_CREAT | O_LARGEFILE, 0644)), pair[2];
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));

	begin();
	sys(open, "missing", O_DIRECTORY | O_NOFOLLOW | O_DIRECT | O_LARGEFILE);
	sys(fcntl64, fd, F_GETFL);
	sys(pwrite64, fd, "x", 1, SKIPPED, 1, 2);
	sys(pread64, fd, buffer, 8, SKIPPED, 1, 2);
	sys(_llseek, fd, 1, 2, &position, SEEK_SET);
	sys(readahead, 99, SKIPPED, 1, 2, 3);
	sys(ftruncate64, fd, SKIPPED, 3, 1);
	sys(truncate64, "file", SKIPPED, 4, 1);
	sys(fallocate, 99, FALLOC_FL_KEEP_SIZE, 0, 1, 2, 3);
	sys(arm_fadvise64_64, fd, POSIX_FADV_RANDOM, 0, 1, 2, 0);
	sys(arm_sync_file_range, fd, SYNC_FILE_RANGE_WRITE, 0, 1, 2, 0);
	sys(preadv, 99, NULL, 0, 1, 2);
	sys(fanotify_mark, 99, 1, 2, 0, AT_FDCWD, "file");
	sys(mmap2, 0, 4096, PROT_READ, MAP_PRIVATE | 0x40, 99, 2);
	sys(send, pair[0], "hello", 5, MSG_DONTWAIT);
	sys(recv, pair[1], buffer, sizeof buffer, 0);
	sys(chown, "missing", 0xffff, 1);
	sys(setregid, 0xffff, 0xffff);
	sys(clone, CLONE_THREAD | CLONE_SETTLS | CLONE_CHILD_SETTID, 0, NULL, 0x111, 0x222);
	sys_number(CACHEFLUSH, 0x222, 0x111, 0);
	sys_number(SET_TLS, __builtin_thread_pointer());
	sys_number(UNKNOWN_PRIVATE_CALL, 1);
	end();
}
