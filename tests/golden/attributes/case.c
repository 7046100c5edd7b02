/* Modes, owners, times and extended attributes. */
#include "../prelude.h"
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0600));
	struct utimbuf seconds = { 0, 1000000000 };
	struct timeval micro[] = { { 1, 2 }, { 1000000000, 0 } };
	struct timespec nano[] = { { 1000000000, 5 }, { -1, 0 } };
	struct timespec special[] = { { 0, UTIME_NOW }, { 7, UTIME_OMIT } };
	char value[64];

	begin();
	sys(chmod, "file", 0644);
	sys(fchmod, fd, 02755);
	sys(fchmodat, AT_FDCWD, "file", 0);
	sys(chown, "file", 1, -1);
	sys(fchown, fd, -1, 2);
	sys(lchown, "file", 0, 0);
	sys(fchownat, fd, "", 3, 4, AT_EMPTY_PATH);
	sys(utime, "file", &seconds);
	sys(utimes, "file", micro);
	sys(futimesat, AT_FDCWD, "file", NULL);
	sys(utimensat, AT_FDCWD, "file", nano, AT_SYMLINK_NOFOLLOW);
	sys(utimensat, fd, NULL, special, 0);
	sys(setxattr, "file", "trusted.a", "one", 4, XATTR_CREATE);
	sys(lsetxattr, "file", "trusted.a", "\1\0\2", 3, XATTR_REPLACE);
	sys(fsetxattr, fd, "trusted.a", "two", 4, 0);
	sys(getxattr, "file", "trusted.a", value, sizeof value);
	sys(lgetxattr, "file", "trusted.a", value, 0);
	sys(fgetxattr, fd, "trusted.a name that is longer than strsize", value, sizeof value);
	sys(listxattr, "file", value, sizeof value);
	sys(llistxattr, "file", NULL, 0);
	sys(flistxattr, fd, value, 1);
	sys(removexattr, "file", "trusted.a");
	sys(lremovexattr, "file", "trusted.a");
	sys(fremovexattr, fd, "trusted.a");
	end();
}
