/* Mounting, in the old way and the new, inside the case's own namespace. */
#include "../prelude.h"
#include <linux/mount.h>

int main(void)
{
	struct mount_attr attr = { MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOATIME, MOUNT_ATTR__ATIME, MS_PRIVATE };
	struct mount_attr mapped = { MOUNT_ATTR_IDMAP, 0, 0, 99 };
	must(mkdir("a", 0755));
	must(mkdir("b", 0755));

	begin();
	sys(mount, "none", "a", "tmpfs", MS_NOSUID | MS_NODEV, "size=64k");
	sys(mount, "none", "a", "tmpfs", MS_REMOUNT | MS_RDONLY, "size=128k");
	sys(mount, "a", "b", "ignored", MS_BIND | MS_REC, "ignored");
	sys(mount, NULL, "b", NULL, MS_PRIVATE, NULL);
	sys(mount, "none", "missing", "tmpfs", MS_MGC_VAL | MS_RDONLY, NULL);
	sys(umount2, "b", 2 | 8);
	sys(umount2, "a", 0);
	int context = sys(fsopen, "tmpfs", FSOPEN_CLOEXEC);
	sys(fsconfig, context, FSCONFIG_SET_STRING, "size", "64k", 0);
	sys(fsconfig, context, FSCONFIG_SET_FLAG, "sync", NULL, 0);
	sys(fsconfig, 99, FSCONFIG_SET_BINARY, "blob", "a\1", 2);
	sys(fsconfig, 99, FSCONFIG_SET_PATH, "source", "a", AT_FDCWD);
	sys(fsconfig, 99, FSCONFIG_SET_FD, "fd", NULL, 0);
	sys(fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	int mounted = sys(fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
	sys(move_mount, mounted, "", AT_FDCWD, "a", MOVE_MOUNT_F_EMPTY_PATH);
	sys(fspick, AT_FDCWD, "a", FSPICK_CLOEXEC | FSPICK_NO_AUTOMOUNT);
	sys(open_tree, AT_FDCWD, "missing", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
	sys(mount_setattr, AT_FDCWD, "a", AT_RECURSIVE, &attr, sizeof attr);
	sys(mount_setattr, AT_FDCWD, "missing", 0, &mapped, sizeof mapped);
	sys(pivot_root, "missing", "missing/old");
	sys(swapon, "missing", 0x8000 | 0x10000 | 5);
	sys(swapon, "missing", 0);
	sys(swapoff, "missing");
	end();
}
