/* Scheduling, priorities, limits and usage. */
#include "../prelude.h"
#include <linux/ioprio.h>
#include <linux/sched.h>
#include <linux/sched/types.h>
#include <sys/resource.h>
#include <sys/times.h>

int main(void)
{
	struct rlimit limit = { 1 << 20, 1 << 20 };
	struct sched_attr attr = { .size = 48, .sched_policy = SCHED_BATCH, .sched_nice = 19,
				   .sched_flags = SCHED_FLAG_RESET_ON_FORK };
	uint64_t cpus[128] = { 0, 0 };
	struct timespec slice;
	struct rusage usage;
	struct tms spent;
	int priority = 0;
	unsigned cpu, node;

	begin();
	sys(sched_yield);
	sys(sched_getaffinity, 0, sizeof cpus, cpus);
	sys(sched_setaffinity, 0x3fffffff, 16, ((uint64_t[]){ 0b1011, 1 }));
	sys(getcpu, &cpu, &node, NULL);
	sys(sched_setscheduler, 0, SCHED_BATCH | SCHED_RESET_ON_FORK, &priority);
	sys(sched_getscheduler, 0);
	sys(sched_setparam, 0, &priority);
	sys(sched_getparam, 0, &priority);
	sys(sched_get_priority_max, SCHED_FIFO);
	sys(sched_get_priority_min, SCHED_NORMAL);
	sys(sched_rr_get_interval, 0, &slice);
	sys(ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 5));
	sys(ioprio_get, IOPRIO_WHO_PROCESS, 0);

	sys(setrlimit, RLIMIT_FSIZE, &limit);
	sys(getrlimit, RLIMIT_FSIZE, &limit);
	limit.rlim_cur = 1000;
	sys(prlimit64, 0, RLIMIT_FSIZE, &limit, &limit);
	sys(prlimit64, 0, 99, (&(struct rlimit){ 0, RLIM_INFINITY }), NULL);
	sys(getrusage, RUSAGE_CHILDREN, &usage);
	sys(times, &spent);

	sys(setpriority, PRIO_PROCESS, 0, 19);
	sys(getpriority, PRIO_PROCESS, 0);
	sys(sched_setattr, 0, &attr, 0);
	sys(sched_getattr, 0, &attr, 48, 0);
	sys(sched_getattr, -1, &attr, 48, 1);
	end();
}
