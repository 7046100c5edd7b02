// exact
/* Memory of which only the start can be read. */
#include "../prelude.h"

#include <poll.h>
#include <sys/sem.h>
#include <sys/uio.h>

static char *hole;

/* A copy that ends where the mapping does. */
static void *at_end(const void *value, size_t size)
{
	return memcpy(hole - size, value, size);
}

int main(void)
{
	char *pages = must(mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	struct iovec vector[] = { { "one", 3 }, { "two", 3 } };
	struct sembuf operations[] = { { 1, -1, SEM_UNDO } };
	struct pollfd polled[] = { { 0, POLLIN } };
	char *words[] = { "a", "b" };
	unsigned long nodes[] = { 1 };
	gid_t groups[] = { 7, 8 };

	hole = pages + 2 * 4096;
	memset(pages, 'x', 2 * 4096);
	must(munmap(hole, 4096));
	/* BPF cannot bring in the page of the strings. */
	must(access(words[0], F_OK) + 1);

	begin();
	sys(writev, 1, at_end(vector, sizeof(vector)), 3);
	sys(writev, 1, at_end(vector, sizeof(vector) - 1), 2);
	sys(writev, 1, at_end(vector, sizeof(vector[0]) - 1), 1);
	sys(setgroups, 3, at_end(groups, sizeof(groups)));
	sys(semop, -1, at_end(operations, sizeof(operations)), 2);
	sys(ppoll, at_end(polled, sizeof(polled)), 2, NULL, NULL, 8);
	sys(set_mempolicy, 2, at_end(nodes, sizeof(nodes)), 129);
	sys(execve, "missing", at_end(words, sizeof(words)), hole - sizeof(words[0]));

	/* A string need not end if it is longer than what is shown. */
	memset(pages, 'x', 2 * 4096);
	sys(fremovexattr, -1, hole - 33);
	sys(fremovexattr, -1, hole - 34);
	sys(fremovexattr, -1, hole - 32);
	sys(unlinkat, AT_FDCWD, hole - 100, 0);
	end();
}
