/* Descriptors in sets, arrays and control messages are described on request. */
// rtrace: -y
// strace: -yy
// exact
#include "../prelude.h"
#include <poll.h>
#include <sys/select.h>
#include <sys/socket.h>

int main(void)
{
	int pair[2], file = must(open("file", O_RDWR | O_CREAT, 0600));
	int other = must(fcntl(must(open("other", O_RDWR | O_CREAT, 0600)), F_DUPFD, 21));
	must(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	struct {
		struct cmsghdr header;
		int fds[2];
	} control[] = { { { CMSG_LEN(4), SOL_SOCKET, SCM_RIGHTS }, { file } },
			{ { CMSG_LEN(8), SOL_SOCKET, SCM_RIGHTS }, { other, file } } };
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	fd_set set = { 0 };
	FD_SET(file, &set);
	FD_SET(other, &set);

	begin();
	sys(poll, ((struct pollfd[]){ { file, POLLIN }, { other } }), 2, 0);
	sys(select, 32, &set, NULL, NULL, NULL);
	sys(sendmsg, pair[0], &message, 0);
	sys(recvmsg, pair[1], &message, 0);
	end();
}
