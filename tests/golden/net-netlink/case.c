/* Netlink messages are known by the socket that carries them. */
// exact
#include "../prelude.h"
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#define HEADER(type, flags) { sizeof(struct nlmsghdr), type, flags, 7, 0 }

static int open_bound(int protocol)
{
	struct sockaddr_nl address = { AF_NETLINK, 0, 70000000 };
	int fd = must(socket(AF_NETLINK, SOCK_RAW, protocol));
	must(bind(fd, (void *)&address, sizeof(address)));
	return fd;
}

int main(void)
{
	int route = open_bound(NETLINK_ROUTE), diag = open_bound(NETLINK_SOCK_DIAG);
	int generic = open_bound(NETLINK_GENERIC);
	struct nlmsghdr acked = HEADER(NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK);
	struct nlmsghdr several[] = { HEADER(RTM_GETLINK, NLM_F_DUMP), HEADER(RTM_NEWADDR, NLM_F_CREATE),
				      HEADER(RTM_DELROUTE, NLM_F_NONREC), HEADER(999, 0x100) };
	struct {
		struct nlmsghdr header;
		char payload[4];
	} done = { { 20, NLMSG_DONE, NLM_F_MULTI } }, other = { { 20, NLMSG_NOOP }, "abc" };
	char buffer[256];

	begin();
	sys(sendto, route, &acked, sizeof(acked), 0, NULL, 0);
	sys(recvfrom, route, buffer, sizeof(buffer), MSG_PEEK, NULL, NULL);
	sys(recvfrom, route, buffer, 20, MSG_PEEK | MSG_TRUNC, NULL, NULL);
	struct iovec part = { buffer, sizeof(buffer) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	sys(recvmsg, route, &message, 0);
	acked.nlmsg_type = 999;
	sys(sendto, route, &acked, sizeof(acked), 0, NULL, 0);
	sys(recvfrom, route, buffer, sizeof(buffer), 0, NULL, NULL);
	/* The kernel ignores what lacks NLM_F_REQUEST. */
	part = (struct iovec){ several, sizeof(several) };
	sys(sendmsg, route, &message, 0);
	sys(sendto, route, several, 20, 0, NULL, 0);
	/* As ip does, leave zeros after a message that is too long to be captured whole. */
	struct nlmsghdr trailed[7] = { { 80, NLMSG_NOOP } };
	sys(sendto, route, trailed, sizeof(trailed), 0, NULL, 0);
	sys(sendto, route, &done, sizeof(done), 0, NULL, 0);
	sys(sendto, route, &other, sizeof(other), 0, NULL, 0);
	sys(sendto, route, "short", 5, 0, NULL, 0);
	sys(sendto, diag, &((struct nlmsghdr)HEADER(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP)), 16, 0, NULL, 0);
	sys(sendto, generic, &((struct nlmsghdr)HEADER(16, NLM_F_DUMP)), 16, 0, NULL, 0);
	end();
}
