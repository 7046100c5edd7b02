/* Every kind of socket address, whole, cut short and overlong. */
// exact
#include "../prelude.h"
#include <arpa/inet.h>
#include <linux/if_alg.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/netlink.h>
#include <linux/vm_sockets.h>
#include <net/if_arp.h>
#include <sys/un.h>

/* No socket is needed to show an address. */
#define show(address, length) sys(connect, -1, address, length)
#define whole(...) show((&(__VA_ARGS__)), sizeof(__VA_ARGS__))

static struct sockaddr_in6 inet6(const char *text, int scope)
{
	struct sockaddr_in6 address = { AF_INET6, htons(443), htonl(7), .sin6_scope_id = scope };
	inet_pton(AF_INET6, text, &address.sin6_addr);
	return address;
}

int main(void)
{
	struct sockaddr_in in = { AF_INET, htons(1025), { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_in6 in6[] = { inet6("::1", 0), inet6("::ffff:127.0.0.1", 0),
				      inet6("::127.0.0.1", 0), inet6("2001:db8::1:0:0:1", 5),
				      inet6("fe80::1", 99) };
	struct sockaddr_un path = { AF_UNIX, "/run/x.sock" }, abstract = { AF_UNIX, "\0a\0b\n" };
	struct sockaddr_un full = { AF_UNIX };
	memset(full.sun_path, 'x', sizeof(full.sun_path));
	struct sockaddr_ll link = { AF_PACKET, htons(ETH_P_IP), 99, ARPHRD_ETHER, PACKET_BROADCAST,
				    6, { 2, 0, 0xab, 1, 2, 3 } };
	struct sockaddr_storage big = { AF_INET };

	begin();
	whole(in);
	show(&in, 8);
	show(&in, 2);
	show(&in, 1);
	show(&in, -1);
	show(&big, 200);
	for (int i = 0; i < 5; i++)
		whole(in6[i]);
	show(&in6[0], 24);
	show(&in6[0], 20);
	whole(path);
	show(&path, 6);
	show(&path, 2);
	show(&abstract, 7);
	whole(full);
	whole((struct sockaddr){ AF_UNSPEC });
	whole((struct sockaddr){ 200, "data" });
	whole((struct sockaddr_nl){ AF_NETLINK });
	whole((struct sockaddr_nl){ AF_NETLINK, 0, 70000000, 0x11 });
	whole(link);
	show(&link, 14);
	whole((struct sockaddr_ll){ AF_PACKET, htons(0x1234), 0, 0x7777, 77 });
	whole((struct sockaddr_ll){ AF_PACKET, htons(ETH_P_ALL), 1, .sll_halen = 9 });
	whole((struct sockaddr_vm){ AF_VSOCK, 0, 1234, VMADDR_CID_LOCAL });
	whole((struct sockaddr_vm){ AF_VSOCK, 0, VMADDR_PORT_ANY, 77, VMADDR_FLAG_TO_HOST });
	whole((struct sockaddr_vm){ AF_VSOCK, 3, 0, VMADDR_CID_ANY, 0, { 1 } });
	whole((struct sockaddr_alg){ AF_ALG, "hash", 0, 0, "sha256" });
	show(NULL, 16);
	show(BAD_ADDRESS, 16);
	end();
}
