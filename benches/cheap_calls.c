/* Prints the nanoseconds that one getppid takes, in the fastest of several rounds. */
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 20
#define CALLS 500

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void)
{
	long best = 0;

	for (int round = 0; round < ROUNDS; round++) {
		long start = now();

		for (int call = 0; call < CALLS; call++)
			syscall(SYS_getppid);
		long taken = now() - start;

		if (!round || taken < best)
			best = taken;
	}
	printf("%ld\n", best / CALLS);
}
