/* File syscalls that are newer than the C library's headers. */
// needs: 6.17
#include "../prelude.h"

enum {
	SYS_cachestat = 451, SYS_fchmodat2, SYS_map_shadow_stack,
	SYS_statmount = 457, SYS_listmount,
	SYS_mseal = 462, SYS_setxattrat, SYS_getxattrat, SYS_listxattrat, SYS_removexattrat,
	SYS_open_tree_attr, SYS_file_getattr, SYS_file_setattr,
};

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0600));
	char value[64];
	struct { const void *value; uint32_t size, flags; } set = { "one", 3, 1 }, get = { value, 64 };
	struct { uint32_t size, fd; uint64_t id, param, ns; } request = { 32, 0, 0x1234, 3 };
	struct { uint64_t xflags; uint32_t extsize, nextents, project, cowextsize; } attr = { 0x80, 1, 2, 3, 4 };
	uint64_t range[2] = { 0, 4096 }, counts[5], mount_attr[4] = { 1, 2 };
	uint64_t status[128], real[4] = { 32, 0, 0x30 /* the mount point and the type */ };
	must(write(fd, "x", 1));
	must(sys(statx, AT_FDCWD, ".", 0, 0x4000 /* STATX_MNT_ID_UNIQUE */, status));
	real[1] = status[18];

	begin();
	sys(cachestat, fd, range, counts, 0);
	sys(fchmodat2, AT_FDCWD, "file", 0644, AT_SYMLINK_NOFOLLOW);
	sys(setxattrat, AT_FDCWD, "file", AT_SYMLINK_NOFOLLOW, "trusted.a", &set, sizeof set);
	sys(getxattrat, fd, "", AT_EMPTY_PATH, "trusted.a", &get, sizeof get);
	sys(getxattrat, fd, "", AT_EMPTY_PATH, "trusted.b", &get, sizeof get);
	sys(listxattrat, AT_FDCWD, "file", 0, value, sizeof value);
	sys(removexattrat, AT_FDCWD, "file", 0, "trusted.a");
	sys(file_getattr, AT_FDCWD, "file", value, sizeof attr, 0);
	sys(file_setattr, AT_FDCWD, "missing", &attr, sizeof attr, AT_SYMLINK_NOFOLLOW);
	sys(statmount, &request, value, sizeof value, 0);
	sys(statmount, real, status, sizeof status, 0);
	sys(statmount, NULL, NULL, 0, ~0U);
	sys(listmount, &request, counts, 5, 1);
	sys(open_tree_attr, AT_FDCWD, "missing", 1, mount_attr, sizeof mount_attr);
	sys(mseal, 0x1001, 4096, 0);
	sys(map_shadow_stack, 0x1001, 4096, 1);
	end();
}
