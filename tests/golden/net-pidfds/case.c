/* Descriptors inside options, control messages and io_uring's parameters are described. */
// rtrace: -y
// strace: -yy
// needs: 6.5
#include "../prelude.h"
#include <linux/io_uring.h>
#include <sys/socket.h>

enum { PASS_PIDFD = 76, PEER_PIDFD = 77 };

int main(void)
{
	int pair[2], on = 1, pidfd, file = must(open("file", O_RDWR | O_CREAT, 0600));
	socklen_t length = sizeof(pidfd);
	struct cmsghdr control[2];
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct io_uring_params params = { .flags = IORING_SETUP_ATTACH_WQ, .wq_fd = file };

	must(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	must(setsockopt(pair[1], SOL_SOCKET, PASS_PIDFD, &on, sizeof(on)));
	must(send(pair[0], "", 0, 0));

	begin();
	sys(getsockopt, pair[1], SOL_SOCKET, PEER_PIDFD, &pidfd, &length);
	sys(recvmsg, pair[1], &message, 0);
	sys(io_uring_setup, 1, &params);
	end();
}
