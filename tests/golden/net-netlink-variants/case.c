/* Netlink values whose meaning depends on the rest of their message. The kernel refuses MSG_OOB unread. */
#include "../prelude.h"
#include <linux/genetlink.h>
#include <linux/netlink_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

enum { STATE_CLOSE = 7 };

static int sockets[NETLINK_GENERIC + 1];

static void offer(int protocol, int type, int flags, const void *payload, size_t size)
{
	struct {
		struct nlmsghdr header;
		char payload[64];
	} message = { { NLMSG_HDRLEN + size, type, flags } };

	memcpy(message.payload, payload, size);
	sys(sendto, sockets[protocol], &message, NLMSG_HDRLEN + size, MSG_OOB, NULL, 0);
}

int main(void)
{
	static const int protocols[] = { NETLINK_ROUTE, NETLINK_SOCK_DIAG, NETLINK_GENERIC };
	struct sockaddr_nl address = { AF_NETLINK };
	struct {
		struct genlmsghdr header;
		struct nlattr name;
		char text[8];
		struct nlattr operations, first, id;
		uint32_t command;
	} family = {
		{ CTRL_CMD_NEWFAMILY, 2 }, { 11, CTRL_ATTR_FAMILY_NAME }, "nlctrl",
		{ 16, CTRL_ATTR_OPS }, { 12, 1 }, { 8, CTRL_ATTR_OP_ID }, 3,
	};
	struct netlink_diag_msg unconnected = { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, STATE_CLOSE };
	struct ndmsg entries = { AF_BRIDGE };
	struct {
		struct ifinfomsg link;
		struct nlattr master;
		uint32_t index;
	} old_entries = { { AF_BRIDGE, .ifi_type = 1 }, { 8, IFLA_MASTER }, 9 };
	struct {
		struct ndtmsg header;
		struct nlattr attribute;
		struct ndt_config values;
	} table = { { AF_INET }, { 36, NDTA_CONFIG }, { .ndtc_hash_mask = 7 } };
	struct {
		struct ifinfomsg link;
		struct nlattr address;
		uint8_t bytes[8];
		struct nlattr info, kind;
		char text[8];
		struct nlattr data, delay;
		uint32_t ticks;
	} bridge = {
		{ .ifi_type = 1 }, { 10, IFLA_ADDRESS }, { 2, 0, 0, 0, 0, 1 }, { 28, IFLA_LINKINFO },
		{ 11, IFLA_INFO_KIND }, "bridge", { 12, IFLA_INFO_DATA }, { 8, IFLA_BR_FORWARD_DELAY }, 150,
	};

	/* strace learns the protocol only of a socket that is bound. */
	for (int i = 0; i < 3; i++) {
		sockets[protocols[i]] = must(socket(AF_NETLINK, SOCK_RAW, protocols[i]));
		must(bind(sockets[protocols[i]], (void *)&address, sizeof(address)));
	}

	begin();
	offer(NETLINK_GENERIC, GENL_ID_CTRL, 0, &family, sizeof(family));
	strcpy(family.text, "others");
	offer(NETLINK_GENERIC, GENL_ID_CTRL, 0, &family, sizeof(family));
	offer(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, 0, &unconnected, sizeof(unconnected));
	offer(NETLINK_ROUTE, RTM_GETNEIGH, NLM_F_REQUEST | NLM_F_DUMP, &entries, sizeof(entries));
	offer(NETLINK_ROUTE, RTM_GETNEIGH, NLM_F_REQUEST | NLM_F_DUMP, &old_entries, sizeof(old_entries));
	offer(NETLINK_ROUTE, RTM_NEWNEIGHTBL, 0, &table, sizeof(table));
	offer(NETLINK_ROUTE, RTM_NEWLINK, 0, &bridge, sizeof(bridge));
	end();
}
