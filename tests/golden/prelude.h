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

#define sys_padded_by(function, nr, a, b, c, d, e, f, ...) \
	function(nr, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#ifdef __aarch64__
#define marker(text) syscall(SYS_faccessat, AT_FDCWD, text, F_OK)
#include "arm64.h"
#else
#define marker(text) sys(access, text, F_OK)
#define make_syscall syscall
#endif

/* A syscall by number, with every argument widened to a register and the unused ones zero. */
#define sys_number(...) sys_padded_by(make_syscall, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* A syscall by name, exactly as written: libc's wrappers often make another. */
#define sys(name, ...) sys_number(SYS_##name, ##__VA_ARGS__)

/* Only a task's calls between these two are compared. */
#define begin() marker("golden:begin")
#define end() marker("golden:end")

/* A step that has to succeed; otherwise the case fails and names it. Yields the result. */
#define must(step)                                                 \
	({                                                         \
		__auto_type result_ = (step);                      \
		if ((long)result_ == -1)                           \
			marker("golden:failed " #step);            \
		result_;                                           \
	})

/* An address that is never mapped, and is too low to be masked. */
#define BAD_ADDRESS ((void *)0xbad0)
