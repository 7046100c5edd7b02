/* Making, listing, linking and removing. */
#include "../prelude.h"
#include <sys/sysmacros.h>

int main(void)
{
	char buffer[4096];

	begin();
	sys(mkdir, "dir", 0750);
	int dir = sys(open, "dir", O_RDONLY);
	sys(mkdirat, dir, "inner", 0700);
	sys(mknod, "fifo", S_IFIFO | 0600, 5);
	sys(mknodat, dir, "missing/null", S_IFCHR | 0666, makedev(1, 3));
	sys(symlink, "a target that is longer than thirty-two bytes", "long");
	sys(symlinkat, "fifo", dir, "short");
	sys(readlink, "long", buffer, sizeof buffer);
	sys(readlinkat, dir, "short", buffer, 2);
	sys(readlink, "fifo", buffer, sizeof buffer);
	sys(link, "fifo", "second");
	sys(linkat, AT_FDCWD, "fifo", dir, "third", AT_SYMLINK_FOLLOW);
	sys(rename, "second", "fourth");
	sys(renameat, AT_FDCWD, "fourth", dir, "fifth");
	sys(renameat2, dir, "short", dir, "inner", RENAME_EXCHANGE);
	sys(getdents64, dir, buffer, sizeof buffer);
	sys(getdents64, dir, buffer, sizeof buffer);
	sys(getdents64, 99, buffer, sizeof buffer);
	sys(lseek, dir, 0, SEEK_SET);
	sys(getdents, dir, buffer, 24);
	sys(unlink, "fifo");
	sys(unlinkat, dir, "short", AT_REMOVEDIR);
	sys(rmdir, "dir");
	sys(fchdir, dir);
	sys(getcwd, buffer, sizeof buffer);
	sys(getcwd, buffer, 1);
	sys(chdir, "..");
	sys(chroot, "missing");
	end();
}
