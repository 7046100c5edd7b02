// exact
/* Structs that are smaller or larger than any known version. */
#include "../prelude.h"

int main(void)
{
	char *page = must(mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	uint32_t *end_of_page = (uint32_t *)(page + 4096);
	uint64_t how[4] = { O_RDONLY };
	uint32_t request[12] = { 23 };

	memset(page, 0, 4096);
	must(munmap(end_of_page, 4096));

	begin();
	sys(openat2, AT_FDCWD, "missing", how, sizeof(how));
	how[3] = 0x0201;
	sys(openat2, AT_FDCWD, "missing", how, 27);
	sys(openat2, AT_FDCWD, "missing", end_of_page - 6, 32);
	sys(openat2, AT_FDCWD, "missing", how, 23);
	sys(sched_setattr, 0, request, 0);
	end();
}
