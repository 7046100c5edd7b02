/* The status of files and filesystems. */
#include "../prelude.h"
#include <sys/mount.h>
#include <sys/statfs.h>

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 04644));
	struct stat status;
	struct statx extended;
	struct statfs filesystem;
	must(ftruncate(fd, 1234));
	must(symlink("file", "link"));
	must(mkdir("small", 0755));
	must(mount("none", "small", "tmpfs", MS_NOSUID, "size=64k,nr_inodes=8"));
	int small = must(open("small", O_RDONLY));

	begin();
	sys(stat, "link", &status);
	sys(lstat, "link", &status);
	sys(stat, "missing", &status);
	sys(fstat, 0, &status);
	sys(newfstatat, fd, "", &status, AT_EMPTY_PATH);
	sys(newfstatat, AT_FDCWD, "small", &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT);
	sys(statx, AT_FDCWD, "small", AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &extended);
	sys(statx, AT_FDCWD, "missing", AT_SYMLINK_NOFOLLOW, STATX_MODE | STATX_SIZE, &extended);
	sys(statfs, "small", &filesystem);
	sys(fstatfs, small, &filesystem);
	sys(ustat, 0x1234, &filesystem);
	sys(sysfs, 77, 2, 3);
	end();
}
