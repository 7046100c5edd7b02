/* Setting up and entering a ring. */
#include "../prelude.h"
#include <linux/io_uring.h>
#include <sys/uio.h>

int main(void)
{
	struct io_uring_params params = { .flags = IORING_SETUP_CQSIZE, .cq_entries = 16 };
	struct io_uring_file_index_range range = { .off = 1, .len = 1 };
	uint64_t mask = 2;
	struct io_uring_getevents_arg wait = { .sigmask = (uintptr_t)&mask, .sigmask_sz = 8,
					       .ts = (uintptr_t) & (struct timespec){ 0, 1000 } };
	static char buffer[64];

	begin();
	int ring = sys(io_uring_setup, 4, &params);
	sys(io_uring_setup, 0, &(struct io_uring_params){ .flags = IORING_SETUP_CLAMP });
	sys(io_uring_enter, ring, 0, 0, IORING_ENTER_GETEVENTS, &mask, 8);
	sys(io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof wait);
	sys(io_uring_register, ring, IORING_REGISTER_BUFFERS, (&(struct iovec){ buffer, sizeof buffer }), 1);
	sys(io_uring_register, ring, IORING_REGISTER_FILES, ((int[]){ 0, -1 }), 2);
	sys(io_uring_register, ring, IORING_REGISTER_FILE_ALLOC_RANGE, &range, 0);
	sys(io_uring_register, 15, IORING_UNREGISTER_FILES | 1U << 31, NULL, 0);
	end();
}
