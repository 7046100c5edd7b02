/* Mappings and their policies. */
#include "../prelude.h"
#include <linux/mempolicy.h>
#include <sys/uio.h>

int main(void)
{
	int fd = must(open("file", O_RDWR | O_CREAT, 0600));
	unsigned char resident[2];
	unsigned long nodes = 1;
	int mode, node = 0, status;

	begin();
	char *map = (char *)sys(mmap, NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct iovec range = { map, 4096 };
	void *pages[] = { map };
	map[0] = 1;
	sys(mmap, NULL, 4096, PROT_NONE, MAP_SHARED | MAP_NORESERVE | MAP_POPULATE, fd, 0x2000);
	sys(mmap, NULL, 0, PROT_EXEC, MAP_PRIVATE | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT, 99, 0);
	sys(mincore, map, 8192, resident);
	sys(mprotect, map, 4096, PROT_READ);
	sys(pkey_mprotect, map, 4096, PROT_READ | PROT_WRITE, -1);
	sys(pkey_alloc, 1, PKEY_DISABLE_ACCESS | PKEY_DISABLE_WRITE);
	sys(pkey_free, 99);
	sys(madvise, map, 4096, MADV_WILLNEED);
	sys(process_madvise, 99, &range, 1, MADV_COLD, 0);
	sys(msync, map, 4096, MS_SYNC | MS_INVALIDATE);
	sys(mlock, map, 4096);
	sys(mlock2, map, 4096, MLOCK_ONFAULT);
	sys(munlock, map, 4096);
	sys(mlockall, MCL_FUTURE | MCL_ONFAULT);
	sys(munlockall);
	sys(mbind, map, 4096, MPOL_BIND | MPOL_F_STATIC_NODES, &nodes, 64, MPOL_MF_STRICT);
	sys(set_mempolicy, MPOL_DEFAULT, NULL, 0);
	sys(get_mempolicy, &mode, &nodes, 64, map, MPOL_F_ADDR);
	sys(set_mempolicy_home_node, map, 4096, 0, 1);
	sys(migrate_pages, 0, 64, &nodes, &nodes);
	sys(move_pages, 0, 1, pages, &node, &status, MPOL_MF_MOVE);
	sys(move_pages, 0, 1, (void *[]){ BAD_ADDRESS }, NULL, &status, 0);
	sys(remap_file_pages, map, 4096, PROT_NONE, 1, MAP_NONBLOCK);
	sys(mremap, map, 8192, 4096, 0, 0x1000);
	sys(mremap, map, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, 0x1001);
	sys(munmap, map, 4096);
	sys(brk, NULL);
	sys(userfaultfd, O_CLOEXEC | O_NONBLOCK | 1);
	sys(memfd_secret, O_CLOEXEC | 1);
	end();
}
