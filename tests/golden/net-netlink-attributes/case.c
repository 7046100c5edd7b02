/* The attributes of a route, and the reason that the kernel gives for refusing it. */
// exact
#include "../prelude.h"
#include <arpa/inet.h>
#include <linux/rtnetlink.h>

int main(void)
{
	struct sockaddr_nl address = { AF_NETLINK, 0, 70000000 };
	int fd = must(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)), on = 1;
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct nlattr destination;
		in_addr_t network;
		struct nlattr metrics, mtu;
		uint32_t size;
	} request = {
		{ sizeof(request), RTM_NEWROUTE, NLM_F_REQUEST | NLM_F_CREATE, 7 },
		{ AF_INET, 33, .rtm_table = RT_TABLE_MAIN, .rtm_type = RTN_UNICAST },
		{ 8, RTA_DST }, inet_addr("10.2.0.0"), { 12, NLA_F_NESTED | RTA_METRICS }, { 8, RTAX_MTU }, 1400,
	};
	struct iovec part = { &request, sizeof(request) };
	struct mmsghdr vector = { { .msg_iov = &part, .msg_iovlen = 1 } };
	char buffer[256];

	must(bind(fd, (void *)&address, sizeof(address)));
	must(setsockopt(fd, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on)));
	begin();
	sys(sendmmsg, fd, &vector, 1, 0);
	sys(recvfrom, fd, buffer, sizeof(buffer), MSG_PEEK, NULL, NULL);
	sys(read, fd, buffer, sizeof(buffer));
	sys(write, fd, &request, sizeof(request));
	end();
}
