/* Two calls that are for the kernel's own trampolines, and refuse anyone else. */
// no-strace: it has no name for uprobe
// only: x86_64
// needs: 6.18
#include "../prelude.h"

static void survive(int signal)
{
}

int main(void)
{
	signal(SIGILL, survive);
	begin();
	sys_number(335 /* uretprobe */);
	sys_number(336 /* uprobe */);
	end();
}
