// only: x86_64
// exact
/* Calls by the numbers of x32. They fail in one way if the kernel has x32, and in another if not. */
#include "../prelude.h"

#define X32 0x40000000
#define LOW 0x10000000

int main(void)
{
	char *text = must(mmap((void *)LOW, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));

	strcpy(text, "/none");
	memcpy(text + 64, (uint32_t[]){ LOW, 3, LOW + 1, 2 }, 16);

	begin();
	sys_number(X32 | 1, -1, text, 5);
	sys_number(X32 | 20, 99, text + 64, 2);
	sys_number(X32 | 516, -1, text + 64, 2);
	sys_number(X32 | 547, -1, text + 64, 2, 1L << 32, 2);
	sys_number(X32 | 999, 1, 2, 3, 4, 5, 6);
	end();
}
