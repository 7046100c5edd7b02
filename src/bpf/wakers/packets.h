/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Who sent a packet on loopback or veth. It is received in a softirq, which most often borrows the
 * sender, but may run in another task or on another CPU, and also serves real network cards. So each
 * packet is followed from the queue that such devices put it in.
 */
#pragma once

#include "context.h"

#define PACKET_BITS 12
/* In place of a packet's address: some CPU is using the slot. */
#define BUSY 1

struct queued_packet {
	__u64 address, device;
	struct waker_description sender;
};

/* By a hash of the address. A packet that loses its slot has no known sender. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << PACKET_BITS);
	__type(key, __u32);
	__type(value, struct queued_packet);
} queued_packets SEC(".maps");

static __always_inline struct queued_packet *slot_of(__u64 packet)
{
	__u32 index = packet * 0x9e3779b97f4a7c15ULL >> (64 - PACKET_BITS);

	return bpf_map_lookup_elem(&queued_packets, &index);
}

/* A reply that the kernel makes while it receives a packet, such as an ACK, has that packet's sender. */
SEC("tp_btf/netif_rx")
int on_packet_queued(__u64 *ctx)
{
	__u64 packet = address_of((void *)ctx[0]);
	struct queued_packet *slot = slot_of(packet);

	if (!slot || __sync_lock_test_and_set(&slot->address, BUSY) == BUSY)
		return 0;
	describe_context(&slot->sender);
	slot->device = PEEK_INLINE(sk_buff, packet, dev);
	/* Cards that use this queue do so from an interrupt, a softirq or a kernel thread. */
	if (slot->sender.kind != WAKER_TASK && slot->sender.kind != WAKER_EXITING_TASK)
		packet = 0;
	__sync_lock_test_and_set(&slot->address, packet);
	return 0;
}

SEC("tp_btf/netif_receive_skb")
int on_packet_received(__u64 *ctx)
{
	__u64 packet = address_of((void *)ctx[0]);
	struct queued_packet *slot = slot_of(packet);
	struct softirq *softirq = last_softirq();

	if (!slot || !softirq || softirq->task != bpf_get_current_task())
		return 0;
	if (slot->address != packet || __sync_val_compare_and_swap(&slot->address, packet, BUSY) != packet) {
		/* A bridge hands the same packet on. */
		if (softirq->packet != packet)
			softirq->packet = 0;
		return 0;
	}
	softirq->sender = slot->sender;
	/* The slot may be that of a dropped packet, whose memory a card now uses. */
	softirq->packet = slot->device == PEEK_INLINE(sk_buff, packet, dev) ? packet : 0;
	__sync_lock_test_and_set(&slot->address, 0);
	return 0;
}

/* The softirq goes on to another device, which may wake tasks without receiving anything. */
SEC("tp_btf/napi_poll")
int on_device_polled(__u64 *ctx __attribute__((unused)))
{
	struct softirq *softirq = last_softirq();

	if (softirq)
		softirq->packet = 0;
	return 0;
}
