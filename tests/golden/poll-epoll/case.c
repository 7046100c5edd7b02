/* epoll, with the events that it returns, and eventfd. */
#include "../prelude.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>

int main(void)
{
	int ends[2];
	must(pipe(ends));
	struct epoll_event event = { EPOLLOUT | EPOLLRDHUP, { .u64 = 0x100000002 } }, ready[4];
	uint64_t mask = 1 << (SIGINT - 1);

	begin();
	sys(epoll_create, 1);
	int epoll = sys(epoll_create1, EPOLL_CLOEXEC);
	sys(epoll_create1, 1);
	sys(epoll_wait, epoll, ready, 4, 0);
	sys(epoll_ctl, epoll, EPOLL_CTL_ADD, ends[1], &event);
	sys(epoll_wait, epoll, ready, 4, -1);
	sys(epoll_pwait, epoll, ready, 4, 10, &mask, 8);
	sys(epoll_pwait2, epoll, ready, 4, &((struct timespec){ 1, 2 }), NULL, 8);
	sys(epoll_pwait, -1, ready, 4, 10, &mask, 8);
	sys(epoll_ctl, epoll, EPOLL_CTL_DEL, ends[1], &event);
	sys(epoll_ctl, epoll, EPOLL_CTL_MOD, ends[1], &((struct epoll_event){ EPOLLIN | EPOLLET }));
	sys(epoll_ctl, -1, 9, 0, &((struct epoll_event){ -1 }));
	sys(epoll_ctl, epoll, EPOLL_CTL_ADD, 0, NULL);
	sys(eventfd, 3);
	sys(eventfd2, 0, EFD_CLOEXEC | EFD_SEMAPHORE);
	end();
}
