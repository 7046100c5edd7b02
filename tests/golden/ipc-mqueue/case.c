/* POSIX message queues. */
#include "../prelude.h"
#include <mqueue.h>

int main(void)
{
	struct mq_attr attributes = { 0, 4, 64 }, old;
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	unsigned priority;
	char buffer[64];

	begin();
	int queue = sys(mq_open, "queue", O_RDWR | O_CREAT, 0600, &attributes);
	sys(mq_open, "absent", O_RDONLY, 0600, &attributes);
	sys(mq_timedsend, queue, "hello", 5, 3, NULL);
	sys(mq_notify, queue, &event);
	sys(mq_notify, queue, NULL);
	attributes.mq_flags = O_NONBLOCK;
	sys(mq_getsetattr, queue, &attributes, &old);
	sys(mq_timedreceive, queue, buffer, sizeof(buffer), &priority, &((struct timespec){ 1, 2 }));
	sys(mq_timedreceive, queue, buffer, sizeof(buffer), &priority, NULL);
	sys(mq_unlink, "queue");
	end();
}
