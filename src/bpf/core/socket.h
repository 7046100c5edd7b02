/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A socket's protocol and endpoints. */
#pragma once

#include "../peek.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_NETLINK 16

static __always_inline __u64 sock_of_file(__u64 file)
{
	return PEEK(socket, PEEK(file, file, private_data), sk);
}

/* Its messages can be decoded only by knowing that, so it is always described. */
static __always_inline bool is_netlink(__u64 file)
{
	return PEEK(sock_common, sock_of_file(file), skc_family) == AF_NETLINK;
}

static __always_inline void read_unix_name(struct endpoint *end, __u64 sock)
{
	__u64 address = PEEK(unix_sock, sock, addr);
	__u64 length = PEEK(unix_address, address, len) - sizeof(__u16);

	if (length > sizeof(end->address))
		return;
	end->port = length;
	bpf_probe_read_kernel(end->address, length,
			      (void *)FIELD_AT(unix_address, address, name) + sizeof(__u16));
}

#define READ_ADDRESS(end, sock, field, size) \
	bpf_probe_read_kernel((end).address, size, (void *)FIELD_AT(sock_common, sock, field))

GLOBAL int describe_socket(struct socket_description *out, __u64 file)
{
	__u64 sock = sock_of_file(file);

	if (!out)
		return 0;
	__builtin_memset(out, 0, sizeof(*out));
	out->family = PEEK(sock_common, sock, skc_family);
	out->kind = PEEK(sock, sock, sk_type);
	out->protocol = PEEK(sock, sock, sk_protocol);
	bpf_probe_read_kernel_str(out->protocol_name, sizeof(out->protocol_name),
				  (void *)FIELD_AT(proto, PEEK(sock_common, sock, skc_prot), name));

	if (out->family == AF_INET || out->family == AF_INET6) {
		out->local.port = PEEK(sock_common, sock, skc_num);
		out->peer.port = __builtin_bswap16(PEEK(sock_common, sock, skc_dport));
	}
	if (out->family == AF_INET) {
		READ_ADDRESS(out->local, sock, skc_rcv_saddr, 4);
		READ_ADDRESS(out->peer, sock, skc_daddr, 4);
	} else if (out->family == AF_INET6 && bpf_core_field_exists(struct sock_common, skc_v6_daddr)) {
		READ_ADDRESS(out->local, sock, skc_v6_rcv_saddr, 16);
		READ_ADDRESS(out->peer, sock, skc_v6_daddr, 16);
	} else if (out->family == AF_UNIX && bpf_core_field_exists(struct unix_sock, peer)) {
		__u64 peer = PEEK(unix_sock, sock, peer);
		__u64 peer_file = PEEK(socket, PEEK(sock, peer, sk_socket), file);

		out->peer_inode = PEEK(inode, PEEK(file, peer_file, f_inode), i_ino);
		read_unix_name(&out->local, sock);
		read_unix_name(&out->peer, peer);
	} else if (out->family == AF_NETLINK) {
		out->local.port = PEEK(netlink_sock, sock, portid);
	}
	return 0;
}
