/* Timers of every kind. None runs out. */
#include "../prelude.h"
#include <sys/time.h>
#include <sys/timerfd.h>

int main(void)
{
	struct itimerval interval = { { 1, 2 }, { 0, 0 } }, previous;
	struct itimerspec setting = { { 3, 4 }, { 1000, 5 } }, old;
	struct sigevent event = { .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7 };
	int timer;

	begin();
	sys(alarm, 0);
	sys(getitimer, ITIMER_PROF, &previous);
	sys(setitimer, ITIMER_VIRTUAL, &interval, &interval);
	sys(timer_create, CLOCK_MONOTONIC, &event, &timer);
	sys(timer_gettime, timer, &old);
	sys(timer_settime, timer, 0, &setting, &old);
	sys(timer_getoverrun, timer);
	sys(timer_delete, timer);
	int fd = sys(timerfd_create, CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	sys(timerfd_gettime, fd, &old);
	sys(timerfd_settime, fd, TFD_TIMER_ABSTIME, &setting, &old);
	end();
}
