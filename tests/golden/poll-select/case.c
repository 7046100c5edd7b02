/* poll and select, with what they found ready. */
#include "../prelude.h"
#include <poll.h>
#include <sys/select.h>

int main(void)
{
	int ends[2];
	must(pipe(ends));
	struct pollfd fds[40] = { { ends[0], POLLIN | POLLPRI }, { ends[1], POLLOUT }, { -1, POLLIN }, { 99 } };
	uint64_t mask = 1 << (SIGINT - 1);
	fd_set in, out;

	begin();
	sys(poll, fds, 4, -1);
	sys(poll, fds, 1, 0);
	sys(poll, NULL, 0, 0);
	sys(poll, fds, 0, 0);
	sys(poll, BAD_ADDRESS, 1, 0);
	sys(ppoll, fds, 2, NULL, &mask, 8);
	sys(ppoll, fds, 1, &((struct timespec){ 0, 1000 }), NULL, 8);
	sys(ppoll, fds, 2, &((struct timespec){ 0, 0 }), NULL, 8);
	sys(ppoll, fds, 1, NULL, &mask, 4);
	for (int i = 0; i < 40; i++)
		fds[i] = (struct pollfd){ i < 39 ? -1 : 99 };
	fds[0] = (struct pollfd){ 99, -1 };
	sys(poll, fds, 40, 0);

	FD_ZERO(&in);
	FD_SET(ends[0], &in);
	sys(select, 5, &in, NULL, NULL, &((struct timeval){ 0, 1000 }));
	FD_SET(0, &in);
	FD_SET(ends[0], &in);
	FD_SET(70, &in);
	FD_ZERO(&out);
	FD_SET(1, &out);
	FD_SET(ends[1], &out);
	sys(select, 5, &in, &out, NULL, &((struct timeval){ 0, 0 }));
	sys(select, -1, &in, NULL, NULL, NULL);
	sys(select, 0, &in, NULL, NULL, &((struct timeval){ 0, 0 }));
	sys(select, 5, BAD_ADDRESS, NULL, NULL, NULL);
	struct {
		uint64_t *mask;
		size_t size;
	} masked = { &mask, 8 };
	sys(pselect6, 5, NULL, &out, NULL, NULL, &masked);
	masked.mask = NULL;
	sys(pselect6, 0, NULL, NULL, NULL, &((struct timespec){ 0, 1 }), &masked);
	FD_ZERO(&in);
	sys(pselect6, 5, &in, &out, NULL, &((struct timespec){ 0, 0 }), NULL);
	end();
}
