/* fchroot takes no flags yet, and wants a directory. */
// no-strace: it has no name for fchroot
#include "../prelude.h"

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0600));

	begin();
	sys_number(472 /* fchroot */, fd, 0);
	sys_number(472, -1, 0x10);
	end();
}
