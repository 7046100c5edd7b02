/* Futexes and restartable sequences. Nothing blocks: each word differs from what is expected. */
#include "../prelude.h"
#include <linux/futex.h>
#include <linux/rseq.h>

enum { SYS_wake = 454, SYS_wait, SYS_requeue };

int main(void)
{
	static struct rseq area = { .cpu_id = RSEQ_CPU_ID_UNINITIALIZED };
	struct timespec timeout = { 1, 2 };
	uint32_t word = 5, other = 0;
	struct futex_waitv waiters[] = {
		{ .val = 1, .uaddr = (uintptr_t)&word, .flags = FUTEX_32 | FUTEX_PRIVATE_FLAG },
		{ .val = 2, .uaddr = (uintptr_t)&other, .flags = FUTEX_32 },
	};
	void *head;
	size_t size;

	begin();
	sys(futex, &word, FUTEX_WAIT_PRIVATE, 0, &timeout, 1, 1);
	sys(futex, &word, FUTEX_WAKE, 1, 1, 1, 1);
	sys(futex, &word, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 1, NULL, NULL,
	    FUTEX_BITSET_MATCH_ANY);
	sys(futex, &word, FUTEX_WAKE_BITSET, 1, NULL, NULL, 6);
	sys(futex, &word, FUTEX_REQUEUE, 1, 2, &other);
	sys(futex, &word, FUTEX_CMP_REQUEUE_PRIVATE, 1, 2, &other, 5);
	sys(futex, &word, FUTEX_WAKE_OP, 1, 2, &other, FUTEX_OP(FUTEX_OP_ANDN, 1, FUTEX_OP_CMP_GT, 3));
	sys(futex, &other, FUTEX_LOCK_PI, 0, &timeout);
	sys(futex, &other, FUTEX_UNLOCK_PI);
	sys(futex, &word, 99, 1, 2, 3, 4);
	sys(futex_waitv, waiters, 2, 0, &timeout, CLOCK_MONOTONIC);
	sys(wake, &word, FUTEX_BITSET_MATCH_ANY, 1, FUTEX_32 | FUTEX_PRIVATE_FLAG);
	sys(wait, &word, 0, 3, FUTEX_32, &timeout, CLOCK_MONOTONIC);
	sys(requeue, waiters, 1, 1, 2);

	sys(get_robust_list, 0, &head, &size);
	sys(set_robust_list, head, size);

	/* The C library has registered an area of its own. */
	sys(rseq, &area, 32, 0, 0x5305);
	area.rseq_cs = (uintptr_t)&(struct rseq_cs){ .flags = 1, .start_ip = 0x1000,
						     .post_commit_offset = 8, .abort_ip = 0x2000 };
	sys(rseq, &area, 32, RSEQ_FLAG_UNREGISTER, 0x5305);
	sys_number(471 /* rseq_slice_yield */);
	end();
}
