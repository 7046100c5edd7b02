/* The life of a connection, with the addresses that the kernel returns. */
// exact
#include "../prelude.h"
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/netlink.h>
#include <sys/un.h>

/* The unknown flag makes it fail whatever the kernel is built with. */
#define refused(family, type, protocol) sys(socket, family, (type) | 0x100, protocol)

int main(void)
{
	struct sockaddr_in server = { AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_in client = { AF_INET, htons(7001), { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_un local = { AF_UNIX, "socket" };
	struct sockaddr_storage peer;
	socklen_t length;
	char buffer[64];
	int pair[2];

	begin();
	int listener = sys(socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_TCP);
	sys(bind, listener, &server, sizeof(server));
	sys(listen, listener, 8);
	length = sizeof(peer);
	sys(accept, listener, &peer, &length);
	sys(getpeername, listener, &peer, &length);
	int out = sys(socket, AF_INET, SOCK_STREAM, 0);
	sys(bind, out, &client, sizeof(client));
	sys(connect, out, &server, sizeof(server));
	end();
	must(fcntl(listener, F_SETFL, 0));
	begin();
	int in = sys(accept4, listener, &peer, &length, SOCK_CLOEXEC);
	sys(getsockname, in, &peer, &length);
	length = 4;
	sys(getpeername, in, &peer, &length);
	sys(getsockname, in, &peer, BAD_ADDRESS);
	sys(getsockname, in, &peer, NULL);
	sys(sendto, out, "hello", 5, MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0);
	sys(recvfrom, in, buffer, sizeof(buffer), MSG_PEEK, NULL, NULL);
	length = sizeof(peer);
	sys(recvfrom, in, buffer, sizeof(buffer), 0, &peer, &length);
	sys(recvfrom, in, buffer, sizeof(buffer), MSG_DONTWAIT, &peer, &length);
	sys(shutdown, out, SHUT_WR);
	sys(shutdown, out, 9);

	int udp = sys(socket, AF_INET, SOCK_DGRAM, IPPROTO_UDP);
	sys(bind, udp, &server, sizeof(server));
	sys(sendto, udp, "a datagram", 10, 0, &server, sizeof(server));
	length = sizeof(peer);
	sys(recvfrom, udp, buffer, 4, MSG_TRUNC, &peer, &length);

	sys(socketpair, AF_UNIX, SOCK_SEQPACKET, 0, pair);
	length = sizeof(peer);
	sys(getsockname, pair[0], &peer, &length);
	sys(socketpair, AF_INET, SOCK_STREAM, 0, pair);
	listener = sys(socket, AF_UNIX, SOCK_STREAM, 0);
	sys(bind, listener, &local, sizeof(local));
	sys(listen, listener, -1);
	out = sys(socket, AF_UNIX, SOCK_STREAM, 0);
	sys(connect, out, &local, sizeof(local));
	in = sys(accept, listener, NULL, NULL);
	length = sizeof(peer);
	sys(getsockname, in, &peer, &length);

	refused(AF_INET6, SOCK_RAW, IPPROTO_ICMPV6);
	refused(AF_INET, SOCK_RAW, 200);
	refused(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
	refused(AF_NETLINK, SOCK_RAW, 99);
	refused(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ARP));
	refused(AF_PACKET, SOCK_RAW, 0);
	refused(AF_CAN, SOCK_RAW, 1 /* CAN_RAW */);
	refused(AF_BLUETOOTH, SOCK_RAW, 1 /* BTPROTO_HCI */);
	refused(AF_VSOCK, 0, 3);
	refused(200, 9, -1);
	sys(sendto, -1, "", 0, -1, NULL, 0);
	end();
}
