/* Clocks and sleeps. Whatever would set the time is given a value that is out of range. */
#include "../prelude.h"
#include <sys/time.h>
#include <sys/timex.h>

static void wake(int signal)
{
}

int main(void)
{
	struct timespec moment = { 0, 1000 }, invalid = { 1, -1 }, long_sleep = { 1000, 0 }, left;
	struct timeval now;
	struct timezone zone;
	time_t seconds;

	signal(SIGALRM, wake);
	begin();
	sys(nanosleep, &moment, &left);
	sys(clock_nanosleep, CLOCK_REALTIME, 0, &moment, &left);
	sys(clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL);
	sys(clock_gettime, CLOCK_BOOTTIME, &left);
	sys(clock_gettime, 99, &left);
	sys(clock_getres, CLOCK_PROCESS_CPUTIME_ID, &left);
	sys(clock_settime, CLOCK_MONOTONIC, &invalid);
	sys(gettimeofday, &now, &zone);
	sys(settimeofday, (&(struct timeval){ 1, -1 }), NULL);
	sys(time, &seconds);
	sys(adjtimex, &(struct timex){ .modes = 0 });
	sys(clock_adjtime, CLOCK_MONOTONIC, &(struct timex){ .modes = 0 });
	end();

	/* The time that is left overwrites the request. The timer repeats in case it comes too soon. */
	setitimer(ITIMER_REAL, &(struct itimerval){ { 1, 0 }, { 0, 300000 } }, NULL);
	begin();
	sys(clock_nanosleep, CLOCK_MONOTONIC, 0, &long_sleep, &long_sleep);
	end();
}
