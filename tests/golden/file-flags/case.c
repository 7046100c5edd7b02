/* Every bit of each flag word, in calls that fail because of the unknown ones. */
#include "../prelude.h"

int main(void)
{
	unsigned all = ~0U;

	begin();
	sys(open, "missing/file", all, all);
	sys(access, "missing", 0x100);
	sys(unlinkat, 99, "missing", all);
	sys(statx, 99, "missing", all, all, NULL);
	sys(renameat2, 99, "missing", 99, "missing", all);
	sys(mmap, NULL, 0, all, all, 99, 0);
	sys(mremap, NULL, 0, 0, all, 0x1000);
	sys(mlockall, all);
	sys(mount, NULL, "missing", NULL, all, NULL);
	sys(umount2, "missing", all);
	sys(fsmount, 99, all, all);
	sys(fspick, 99, "missing", all);
	sys(move_mount, 99, "missing", 99, "missing", all);
	sys(fallocate, 99, all, 0, 0);
	sys(preadv2, 99, NULL, 0, 0, 0, all);
	sys(flock, 99, all);
	sys(fcntl, 99, F_NOTIFY, all);
	sys(fcntl, 99, F_ADD_SEALS, all);
	sys(inotify_add_watch, 99, "missing", all);
	sys(fanotify_init, all, 0);
	sys(fanotify_mark, 99, all, all, 99, "missing");
	sys(execveat, 99, "missing", NULL, NULL, all);
	end();
}
