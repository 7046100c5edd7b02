/* Socket options: their names by level, and their values. */
// exact
#include "../prelude.h"
#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>

#define set(fd, level, name, ...) sys(setsockopt, fd, level, name, (&(__VA_ARGS__)), sizeof(__VA_ARGS__))

static void get(int fd, int level, int name, socklen_t length)
{
	char value[256];
	sys(getsockopt, fd, level, name, value, &length);
}

int main(void)
{
	int pair[2], on = 1, tcp = must(socket(AF_INET, SOCK_STREAM, 0));
	int netlink = must(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
	int udp = must(socket(AF_INET, SOCK_DGRAM, 0));
	struct sockaddr_in closed = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
	struct sock_filter accept_all = BPF_STMT(BPF_RET | BPF_K, 0xffff);
	must(sys(setgroups, 2, ((gid_t[]){ 5, 6 })));
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	must(connect(udp, (void *)&closed, sizeof(closed)));
	must(send(udp, "", 0, 0));
	must(poll(&(struct pollfd){ udp }, 1, -1));

	begin();
	set(tcp, SOL_SOCKET, SO_REUSEADDR, on);
	get(tcp, SOL_SOCKET, SO_REUSEADDR, 4);
	get(tcp, SOL_SOCKET, SO_REUSEADDR, 8);
	get(tcp, SOL_SOCKET, SO_REUSEADDR, 2);
	get(tcp, SOL_SOCKET, SO_REUSEADDR, 0);
	get(-1, SOL_SOCKET, SO_REUSEADDR, 4);
	get(tcp, SOL_SOCKET, SO_TYPE, 4);
	get(tcp, SOL_SOCKET, SO_DOMAIN, 4);
	get(tcp, SOL_SOCKET, SO_PROTOCOL, 4);
	get(tcp, SOL_SOCKET, SO_ERROR, 4);
	get(udp, SOL_SOCKET, SO_ERROR, 4);
	set(tcp, SOL_SOCKET, SO_LINGER, (struct linger){ 1, 5 });
	get(tcp, SOL_SOCKET, SO_LINGER, 8);
	get(tcp, SOL_SOCKET, SO_LINGER, 4);
	set(tcp, SOL_SOCKET, SO_LINGER, on);
	set(tcp, SOL_SOCKET, SO_RCVTIMEO, (struct timeval){ 2, 0 });
	get(tcp, SOL_SOCKET, SO_RCVTIMEO, 16);
	set(tcp, SOL_SOCKET, SO_BINDTODEVICE, "lo");
	get(tcp, SOL_SOCKET, SO_BINDTODEVICE, 16);
	set(-1, SOL_SOCKET, SO_BINDTODEVICE, "eth");
	set(-1, SOL_SOCKET, SO_KEEPALIVE, (long){ 1 });
	set(-1, SOL_SOCKET, SO_KEEPALIVE, (char){ 1 });
	set(-1, SOL_SOCKET, SO_TXREHASH, on);
	set(-1, SOL_SOCKET, SO_TIMESTAMPING, on);
	set(udp, SOL_SOCKET, SO_ATTACH_FILTER, (struct sock_fprog){ 1, &accept_all });
	get(udp, SOL_SOCKET, SO_GET_FILTER, 1);
	get(pair[0], SOL_SOCKET, SO_PEERCRED, 12);
	get(pair[0], SOL_SOCKET, SO_PEERCRED, 4);
	get(pair[0], SOL_SOCKET, SO_PEERGROUPS, 64);
	get(pair[0], SOL_SOCKET, SO_PEERGROUPS, 4);
	set(tcp, SOL_TCP, TCP_NODELAY, on);
	set(tcp, SOL_TCP, TCP_CONGESTION, "reno");
	get(tcp, SOL_TCP, TCP_CONGESTION, 16);
	get(tcp, SOL_TCP, TCP_CONGESTION, 4);
	get(tcp, SOL_TCP, TCP_INFO, 8);
	set(udp, SOL_IP, IP_TTL, (int){ 9 });
	get(udp, SOL_IP, IP_TTL, 4);
	set(udp, SOL_IP, IP_MTU_DISCOVER, (int){ IP_PMTUDISC_DO });
	set(udp, SOL_IP, IP_TOS, (int){ 0x10 });
	set(-1, SOL_IP, IP_ADD_MEMBERSHIP, (struct ip_mreq){ { htonl(0xe0000001) } });
	set(-1, SOL_IP, IP_DROP_MEMBERSHIP, (struct ip_mreqn){ { htonl(0xe0000001) }, {}, 99 });
	set(-1, SOL_IP, MCAST_JOIN_GROUP, (struct group_req){ 99, { AF_INET } });
	set(-1, SOL_IP, 64, on);
	get(-1, SOL_IP, 64, 4);
	set(-1, SOL_IPV6, IPV6_V6ONLY, on);
	set(-1, SOL_IPV6, IPV6_ADD_MEMBERSHIP, (struct ipv6_mreq){ in6addr_loopback, 99 });
	set(-1, SOL_ICMPV6, 1, (uint32_t[8]){ 1 });
	set(-1, SOL_RAW, 1 /* ICMP_FILTER */, (int){ ~0x1819 });
	set(-1, SOL_RAW, 1, (int){ 0x101 });
	set(-1, SOL_RAW, 1, (int){ 0 });
	set(-1, SOL_UDP, 103 /* UDP_SEGMENT */, on);
	set(netlink, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, on);
	get(netlink, SOL_NETLINK, NETLINK_LIST_MEMBERSHIPS, 4);
	set(-1, SOL_PACKET, PACKET_VERSION, on);
	set(-1, SOL_PACKET, PACKET_RX_RING, (struct tpacket_req){ 1, 2, 3, 4 });
	set(-1, SOL_PACKET, PACKET_ADD_MEMBERSHIP, (struct packet_mreq){ 99, PACKET_MR_PROMISC, 2, "ab" });
	get(-1, SOL_IPV6, 64, 4);
	set(-1, IPPROTO_SCTP, 3, on);
	set(-1, 101 /* SOL_CAN_RAW */, 3, on);
	set(-1, SOL_TLS, 1, on);
	set(-1, SOL_ALG, 1, "key!!");
	set(-1, SOL_XDP, 2, on);
	set(-1, AF_VSOCK, 1, on);
	set(-1, SOL_SOCKET, 999, on);
	set(-1, SOL_TCP, 999, on);
	set(-1, 999, 999, on);
	sys(setsockopt, -1, SOL_SOCKET, SO_DEBUG, BAD_ADDRESS, 4);
	sys(setsockopt, -1, SOL_SOCKET, SO_DEBUG, NULL, 0);
	sys(getsockopt, tcp, SOL_SOCKET, SO_DEBUG, &on, BAD_ADDRESS);
	end();
}
