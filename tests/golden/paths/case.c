/* Paths as arguments, and as what a descriptor stands for. */
#include "../prelude.h"

int main(void)
{
	must(mkdir("dir", 0755));

	begin();
	int fd = sys(openat, AT_FDCWD, "dir/old", O_WRONLY | O_CREAT, 0644);
	sys(write, fd, "hello\n", 6);
	sys(renameat2, AT_FDCWD, "dir/old", AT_FDCWD, "new", RENAME_NOREPLACE);
	sys(close, fd);
	sys(unlink, "dir/old");
	sys(unlink, BAD_ADDRESS);
	end();
}
