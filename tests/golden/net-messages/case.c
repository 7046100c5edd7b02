/* msghdr and mmsghdr, with control messages. */
// exact
#include "../prelude.h"
#include <arpa/inet.h>
#include <sys/socket.h>

static char control[512] __attribute__((aligned(8)));
static char first[4], second[64];
static struct iovec sent[] = { { "hello, ", 7 }, { "world", 5 } };
static struct iovec received[] = { { first, sizeof(first) }, { second, sizeof(second) } };

static void attach(struct msghdr *message, int level, int type, const void *data, size_t size)
{
	struct cmsghdr *header = (void *)(control + message->msg_controllen);
	*header = (struct cmsghdr){ CMSG_LEN(size), level, type };
	memcpy(CMSG_DATA(header), data, size);
	message->msg_control = control;
	message->msg_controllen += CMSG_SPACE(size);
}

int main(void)
{
	struct sockaddr_in address = { AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_storage from[2];
	int pair[2], on = 1, udp = must(socket(AF_INET, SOCK_DGRAM, 0));
	must(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	must(setsockopt(pair[1], SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)));
	must(bind(udp, (void *)&address, sizeof(address)));
	must(setsockopt(udp, SOL_IP, IP_PKTINFO, &on, sizeof(on)));
	must(setsockopt(udp, SOL_IP, IP_RECVTTL, &on, sizeof(on)));
	must(setsockopt(udp, SOL_IP, IP_RECVTOS, &on, sizeof(on)));
	must(setsockopt(udp, SOL_IP, IP_RECVORIGDSTADDR, &on, sizeof(on)));
	struct ucred credentials = { getpid(), 0, 0 };

	begin();
	struct msghdr out = { .msg_iov = sent, .msg_iovlen = 2 };
	attach(&out, SOL_SOCKET, SCM_RIGHTS, (int[]){ 0, 1 }, 8);
	attach(&out, SOL_SOCKET, SCM_CREDENTIALS, &credentials, sizeof(credentials));
	sys(sendmsg, pair[0], &out, MSG_NOSIGNAL);
	struct msghdr in = { from, sizeof(from[0]), received, 2, control, sizeof(control) };
	sys(recvmsg, pair[1], &in, MSG_CMSG_CLOEXEC);
	sys(recvmsg, pair[1], &in, MSG_DONTWAIT);

	out = (struct msghdr){ &address, sizeof(address), sent, 2 };
	sys(sendmsg, udp, &out, 0);
	in = (struct msghdr){ from, sizeof(from[0]), received, 2, control, sizeof(control) };
	sys(recvmsg, udp, &in, MSG_PEEK);
	in = (struct msghdr){ from, 4, received, 1 };
	sys(recvmsg, udp, &in, MSG_TRUNC);

	struct mmsghdr many[] = { { out }, { { &address, sizeof(address), sent, 1 } } };
	sys(sendmmsg, udp, many, 2, MSG_DONTWAIT);
	sys(sendmmsg, -1, many, 2, 0);
	sys(sendmmsg, udp, many, 0, 0);
	sys(sendmmsg, udp, BAD_ADDRESS, 1, 0);
	many[0].msg_hdr = (struct msghdr){ &from[0], sizeof(from[0]), &received[0], 1 };
	many[1].msg_hdr = (struct msghdr){ &from[1], sizeof(from[1]), &received[1], 1 };
	sys(recvmmsg, udp, many, 2, 0, NULL);
	sys(recvmmsg, udp, many, 2, MSG_DONTWAIT, &((struct timespec){ 1, 2 }));
	sys(sendmsg, udp, &out, 0);
	sys(recvmmsg, udp, many, 2, MSG_WAITFORONE, &((struct timespec){ 0, 0 }));

	out = (struct msghdr){ 0 };
	sys(sendmsg, -1, &out, 0);
	attach(&out, SOL_SOCKET, SO_TIMESTAMP, &(struct timeval){ 1, 2 }, 16);
	attach(&out, SOL_SOCKET, SO_TIMESTAMPNS, &(struct timespec){ 3, 4 }, 16);
	attach(&out, SOL_SOCKET, SO_TIMESTAMPING, (struct timespec[3]){ { 5, 6 } }, 48);
	attach(&out, SOL_SOCKET, SO_TIMESTAMP_NEW, (int64_t[]){ 1, 2 }, 16);
	attach(&out, SOL_SOCKET, SO_TIMESTAMPNS_NEW, (int64_t[]){ 1, 2 }, 16);
	attach(&out, SOL_SOCKET, 3 /* SCM_SECURITY */, "label", 5);
	attach(&out, SOL_SOCKET, 4 /* SCM_PIDFD */, &on, 4);
	attach(&out, SOL_SOCKET, SO_MARK, &on, 4);
	attach(&out, SOL_SOCKET, SCM_CREDENTIALS, &on, 4);
	attach(&out, SOL_SOCKET, SCM_RIGHTS, "", 0);
	sys(sendmsg, -1, &out, 0);
	out.msg_controllen = 0;
	attach(&out, SOL_IP, IP_RECVERR, (uint32_t[8]){ ECONNREFUSED, 0x030302, 0, 0, AF_INET }, 32);
	attach(&out, SOL_IP, IP_RETOPTS, "\1\2", 2);
	attach(&out, SOL_IP, 99, &on, 4);
	attach(&out, SOL_IPV6, IPV6_HOPLIMIT, &on, 4);
	attach(&out, SOL_IPV6, IPV6_PKTINFO, &(struct in6_pktinfo){ in6addr_loopback }, 20);
	attach(&out, 17 /* SOL_UDP */, 103 /* UDP_SEGMENT */, "\1\2", 2);
	attach(&out, 999, 1, &on, 4);
	sys(sendmsg, -1, &out, 0);
	out.msg_controllen = 0;
	attach(&out, SOL_SOCKET, SCM_RIGHTS, &on, 4);
	out.msg_controllen += 4;
	sys(sendmsg, -1, &out, 0);
	out.msg_controllen = 8;
	sys(sendmsg, -1, &out, 0);
	*(size_t *)control = 0;
	out.msg_controllen = 32;
	sys(sendmsg, -1, &out, 0);
	out = (struct msghdr){ BAD_ADDRESS, 16, BAD_ADDRESS, 1, BAD_ADDRESS, 16, MSG_EOR };
	sys(sendmsg, -1, &out, 0);
	sys(sendmsg, -1, BAD_ADDRESS, 0);
	sys(recvmsg, -1, NULL, 0);
	end();
}
