// rtrace: -yy
// strace: -yy
/* What -yy adds to the description of a descriptor. */
#include "../prelude.h"

#include <netinet/in.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

int main(void)
{
	struct sockaddr_in peer = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int udp = must(socket(AF_INET, SOCK_DGRAM, 0)), self = must(sys(pidfd_open, getpid(), 0));
	int signals = must(signalfd(-1, &(sigset_t){ { 0x202 } }, 0));

	must(connect(udp, (void *)&peer, sizeof(peer)));

	begin();
	sys(fsync, 0);
	sys(fsync, 0);
	sys(fsync, udp);
	sys(fsync, self);
	sys(fsync, signals);
	end();
}
