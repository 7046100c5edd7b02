/* perf_event_open. Each call names a CPU that cannot exist, or is one that any machine can count. */
#include "../prelude.h"
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>

#define NO_CPU 100000
#define attr(...) (&(struct perf_event_attr){ .size = 128, __VA_ARGS__ })

int main(void)
{
	int self = getpid();

	begin();
	sys(perf_event_open,
	    attr(.type = PERF_TYPE_SOFTWARE, .sample_type = PERF_SAMPLE_IDENTIFIER,
		 .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		 .disabled = 1, .inherit = 1, .enable_on_exec = 1, .exclude_guest = 1),
	    self, -1, -1, PERF_FLAG_FD_CLOEXEC);
	sys(perf_event_open,
	    attr(.config = PERF_COUNT_HW_INSTRUCTIONS, .freq = 1, .sample_freq = 99, .precise_ip = 2,
		 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_STACK_USER,
		 .branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY_CALL,
		 .sample_stack_user = 4096, .watermark = 1, .wakeup_watermark = 512,
		 .use_clockid = 1, .clockid = CLOCK_MONOTONIC),
	    0, NO_CPU, -1);
	sys(perf_event_open,
	    attr(.type = PERF_TYPE_HW_CACHE,
		 .config = PERF_COUNT_HW_CACHE_LL | PERF_COUNT_HW_CACHE_OP_WRITE << 8 |
			   PERF_COUNT_HW_CACHE_RESULT_MISS << 16),
	    0, NO_CPU, -1);
	sys(perf_event_open,
	    attr(.type = PERF_TYPE_BREAKPOINT, .bp_type = HW_BREAKPOINT_RW, .bp_addr = 0x1000,
		 .bp_len = 4, .sample_period = 1),
	    0, NO_CPU, -1);
	sys(perf_event_open, attr(.type = PERF_TYPE_TRACEPOINT, .config = 321), 0, NO_CPU, -1);
	/* Size 0 is the first version, which ends before config2. */
	sys(perf_event_open,
	    (&(struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = 0x1a8, .config1 = 1, .config2 = 2 }),
	    0, NO_CPU, -1);
	sys(perf_event_open, BAD_ADDRESS, 0, -1, -1);
	end();
}
