/* What every golden case starts with. See README.md. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A syscall by number, with every argument widened to a register and the unused ones zero. */
#define sys_number(...) sys_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define sys_padded(nr, a, b, c, d, e, f, ...) \
	syscall(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* A syscall by name, exactly as written: libc's wrappers often make another. */
#define sys(name, ...) sys_number(SYS_##name, ##__VA_ARGS__)

/* Only a task's calls between these two are compared. */
#define begin() sys(access, "golden:begin", F_OK)
#define end() sys(access, "golden:end", F_OK)

/* A step that has to succeed; otherwise the case fails and names it. Yields the result. */
#define must(step)                                                 \
	({                                                         \
		__auto_type result_ = (step);                      \
		if ((long)result_ == -1)                           \
			sys(access, "golden:failed " #step, F_OK); \
		result_;                                           \
	})

/* An address that is never mapped, and is too low to be masked. */
#define BAD_ADDRESS ((void *)0xbad0)
