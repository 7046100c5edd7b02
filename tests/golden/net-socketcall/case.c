/* i386's calls that stand for others. */
// only: x86_64
// cc: -m32
// no-strace: strace has other names for the inner calls of ipc, and for accept, send and recv
#include "../prelude.h"
#include <linux/net.h>
#include <sys/socket.h>
#include <sys/un.h>

#define call(name, ...) sys(socketcall, name, ((long[6]){ __VA_ARGS__ }))

int main(void)
{
	struct sockaddr_un address = { AF_UNIX, "socket" }, peer;
	socklen_t length = sizeof(peer);
	char buffer[16];
	struct iovec part = { "again", 5 };
	struct mmsghdr message = { { .msg_iov = &part, .msg_iovlen = 1 } };
	int on = 1, client = must(socket(AF_UNIX, SOCK_STREAM, 0));

	begin();
	int listener = call(SYS_SOCKET, AF_UNIX, SOCK_STREAM, 0);
	call(SYS_BIND, listener, (long)&address, sizeof(address));
	call(SYS_LISTEN, listener, 5);
	call(SYS_CONNECT, client, (long)&address, sizeof(address));
	/* The word after the last argument is not one. */
	int server = call(SYS_ACCEPT, listener, (long)&peer, (long)&length, -1);
	length = sizeof(peer);
	call(SYS_GETPEERNAME, client, (long)&peer, (long)&length);
	call(SYS_SETSOCKOPT, server, SOL_SOCKET, SO_KEEPALIVE, (long)&on, 4);
	call(SYS_GETSOCKOPT, server, SOL_SOCKET, SO_TYPE, (long)&on, (long)&length);
	call(SYS_SEND, client, (long)"hello", 5, MSG_NOSIGNAL, -1, -1);
	call(SYS_RECV, server, (long)buffer, sizeof(buffer), 0, -1, -1);
	call(SYS_SENDMSG, client, (long)&message, 0);
	part = (struct iovec){ buffer, sizeof(buffer) };
	call(SYS_RECVMSG, server, (long)&message, 0);
	call(SYS_SENDMMSG, client, (long)&message, 1, 0);
	call(SYS_SHUTDOWN, client, SHUT_RDWR);
	sys(socketcall, SYS_BIND, BAD_ADDRESS);
	sys(socketcall, 99, BAD_ADDRESS);
	sys(ipc, 2 /* SEMGET */, 0x77, 1);
	sys(select, ((long[5]){ -1 }));
	end();
}
