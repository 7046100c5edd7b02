/* The older asynchronous I/O, on a file. */
#include "../prelude.h"
#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/uio.h>

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0644));
	char buffer[8];
	struct iocb writing = { .aio_data = 1, .aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = fd,
				.aio_buf = (uintptr_t) "hello", .aio_nbytes = 5, .aio_offset = 2,
				.aio_rw_flags = RWF_DSYNC };
	struct iocb reading = { .aio_data = 2, .aio_lio_opcode = IOCB_CMD_PREADV, .aio_fildes = fd,
				.aio_buf = (uintptr_t) & (struct iovec){ buffer, 8 }, .aio_nbytes = 1,
				.aio_flags = IOCB_FLAG_IOPRIO, .aio_reqprio = 2 << 13 | 4 };
	struct iocb polling = { .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = 99, .aio_buf = POLLIN };
	struct { uint64_t *mask; size_t size; } blocked = { &(uint64_t){ 1 }, 8 };
	struct timespec timeout = { 5, 0 };
	struct io_event events[2];
	aio_context_t context = 0;

	begin();
	sys(io_setup, 4, &context);
	sys(io_submit, context, 3, ((struct iocb *[]){ &writing, &reading, &polling }));
	sys(io_getevents, context, 1, 1, events, &timeout);
	sys(io_pgetevents, context, 1, 2, events, &timeout, &blocked);
	sys(io_cancel, context, &polling, events);
	sys(io_destroy, context);
	end();
}
