/* Ways to get a descriptor for a file. */
#include "../prelude.h"
#include <linux/openat2.h>

int main(void)
{
	struct open_how how = { O_RDWR | O_CREAT, 0600, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	struct open_how plain = { O_RDONLY | O_DIRECTORY };
	struct {
		unsigned bytes;
		int type;
		unsigned char handle[8];
	} small = { 0 }, forged = { 4, 1, { 1, 2, 3, 4 } };
	int mount_id;

	begin();
	sys(open, "missing", O_RDONLY, 0777);
	sys(open, "a", O_WRONLY | O_CREAT | O_EXCL | O_TRUNC | O_CLOEXEC, 0);
	sys(creat, "b", 04755);
	int dir = sys(openat, AT_FDCWD, ".", O_RDONLY | O_NONBLOCK | O_DIRECTORY);
	sys(openat, dir, "a", O_PATH | O_NOFOLLOW);
	sys(openat, dir, "missing", O_RDWR | O_TMPFILE, 0600);
	sys(openat, 99, "\n\303\251", O_ACCMODE | O_SYNC | 0x40000000);
	sys(openat2, dir, "c", &how, sizeof how);
	sys(openat2, AT_FDCWD, ".", &plain, sizeof plain);
	sys(openat2, AT_FDCWD, ".", &plain, 8);
	sys(memfd_create, "scratch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	sys(memfd_create, "huge", 21 << 26 | 0x100);
	sys(name_to_handle_at, dir, "a", &small, &mount_id, AT_SYMLINK_FOLLOW);
	sys(name_to_handle_at, dir, "missing", &forged, &mount_id, 0);
	/* Linux 6.1 refuses an ordinary user before it looks at the descriptor. */
	sys(open_by_handle_at, 99, &forged, O_RDONLY);
	sys(access, "a", R_OK | W_OK);
	sys(access, "a", F_OK);
	sys(faccessat, dir, "a", X_OK);
	sys(faccessat2, dir, "a", R_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW);
	sys(umask, 077);
	sys(uselib, "missing");
	end();
}
