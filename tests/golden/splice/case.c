/* Data that moves between descriptors, or between processes. */
#include "../prelude.h"
#include <sys/uio.h>

int main(void)
{
	int from = must(open("from", O_RDWR | O_CREAT, 0600));
	int to = must(open("to", O_RDWR | O_CREAT, 0600));
	int first[2], second[2];
	long offset = 1, other = 2;
	char text[] = "hello", copy[8];
	struct iovec source = { text, 5 }, target = { copy, 8 };
	pid_t self = getpid();
	must(write(from, "0123456789", 10));

	begin();
	sys(pipe, first);
	sys(pipe2, second, O_CLOEXEC | O_NONBLOCK);
	sys(sendfile, to, from, &offset, 3);
	sys(sendfile, to, from, NULL, 3);
	sys(sendfile, 99, from, &offset, 3);
	sys(copy_file_range, from, &offset, to, &other, 2, 0);
	sys(splice, from, &offset, first[1], NULL, 2, SPLICE_F_MOVE | SPLICE_F_MORE);
	sys(tee, first[0], second[1], 2, SPLICE_F_NONBLOCK);
	sys(vmsplice, first[1], &source, 1, 0);
	sys(process_vm_readv, self, &target, 1, &source, 1, 0);
	sys(process_vm_writev, self, &source, 1, &target, 1, 0);
	end();
}
