/* Makes CALLS getppid calls at 20,000 a second, and prints the mean nanoseconds that one took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	long calls = atol(argv[1]), spent = 0, before = 0;

	for (long i = 0; i < calls; i++) {
		for (long due = before + 50000; (before = now()) < due;)
			;
		getppid();
		spent += now() - before;
	}
	printf("%ld\n", spent / calls);
}
