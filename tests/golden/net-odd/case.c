// exact
/* Large values, odd sizes and partly readable memory in the calls of sockets, io_uring and bpf. */
#include "../prelude.h"
#include <linux/bpf.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

enum { REGISTER_FILES2 = 13, REGISTER_IOWQ_AFF = 17, REGISTER_RING_FDS = 20 };

int main(void)
{
	char *page = must(mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	char *end_of_page = page + 4096;
	int udp = must(socket(AF_INET, SOCK_DGRAM, 0));
	uint64_t longer[5] = { [4] = 0x0201 };

	memset(page, 0, 4096);
	must(munmap(end_of_page, 4096));

	begin();
	sys(setsockopt, udp, SOL_SOCKET, SO_LINGER, end_of_page - 8, 9);
	sys(setsockopt, udp, SOL_SOCKET, SO_LINGER, end_of_page - 7, 9);
	sys(setsockopt, udp, SOL_SOCKET, SO_REUSEADDR, end_of_page - 4, 8);
	sys(setsockopt, udp, SOL_SOCKET, SO_MAX_PACING_RATE, &(uint32_t){ 3000000000 }, 4);
	sys(setsockopt, -1, SOL_PACKET, PACKET_RX_RING, (&(struct tpacket_req){ 1u << 31, -1, 3000000000, 4 }), 16);
	sys(sendmmsg, -1, end_of_page - 64, 2, 0);
	sys(io_uring_register, 99, REGISTER_FILES2, longer, 34);
	sys(io_uring_register, 99, REGISTER_FILES2, end_of_page - 32, 34);
	sys(io_uring_register, 99, REGISTER_FILES2, longer, 31);
	sys(io_uring_register, 99, REGISTER_RING_FDS, end_of_page - 16, 2);
	sys(io_uring_register, 99, REGISTER_IOWQ_AFF, &longer[4], 8);
	sys(bpf, BPF_MAP_FREEZE, longer, 34);
	sys(bpf, BPF_MAP_FREEZE, longer, 3);
	sys(bpf, BPF_MAP_FREEZE, end_of_page - 8, 16);
	end();
}
