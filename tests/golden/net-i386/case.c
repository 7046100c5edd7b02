/* i386's layouts of messages, timeouts and sets. */
// only: x86_64
// cc: -m32
// no-strace: conda-forge's strace reads these structs with their 64-bit layouts
#include "../prelude.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

int main(void)
{
	int pair[2], epoll = must(epoll_create1(0));
	char buffer[16];
	struct iovec sent = { "hello", 5 }, received = { buffer, sizeof(buffer) };
	struct {
		struct cmsghdr header;
		int fd;
	} control = { { sizeof(control), SOL_SOCKET, SCM_RIGHTS }, 1 };
	struct mmsghdr message = { { NULL, 0, &sent, 1, &control, sizeof(control) } };
	struct epoll_event event = { EPOLLOUT, { .u64 = 0x100000002 } };
	fd_set set = { 0 };

	begin();
	sys(socketpair, AF_UNIX, SOCK_DGRAM, 0, pair);
	sys(sendmsg, pair[0], &message, 0);
	sys(sendmmsg, pair[0], &message, 1, 0);
	message.msg_hdr.msg_iov = &received;
	sys(recvmsg, pair[1], &message, 0);
	sys(recvmmsg_time64, pair[1], &message, 1, 0, (int64_t[2]){ 0 });
	sys(ppoll, &((struct pollfd){ pair[0], POLLOUT }), 1, (int32_t[2]){ 0 }, NULL, 8);
	sys(ppoll_time64, NULL, 0, ((int64_t[]){ 0, 1 }), NULL, 8);
	FD_SET(pair[0], &set);
	sys(_newselect, 8, NULL, &set, NULL, (int32_t[2]){ 0 });
	sys(epoll_ctl, epoll, EPOLL_CTL_ADD, pair[0], &event);
	sys(epoll_wait, epoll, &event, 1, 0);
	sys(msgsnd, -1, ((int32_t[]){ 7, 'a' }), 1, 0);
	end();
}
