// rtrace: -yy
// strace: -yy
// needs: 6.5
/* Details that change while the inode stays the same. */
#include "../prelude.h"

int main(void)
{
	int counter = must(sys(eventfd2, 26, 1));
	int first = must(open("/dev/ptmx", O_RDWR | O_NOCTTY)), second = must(open("/dev/ptmx", O_RDWR | O_NOCTTY));
	uint64_t one = 1;

	begin();
	sys(write, counter, &one, sizeof(one));
	sys(fsync, counter);
	sys(dup3, first, 20, 0);
	sys(dup3, second, 20, 0);
	end();
}
