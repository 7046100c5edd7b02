/* Pointers with a tag in their top byte, as Android's allocator and HWASan make them, and arm64's own flags. */
// only: aarch64
// exact
#include "../prelude.h"
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define TAGGED(pointer, tag) ((void *)((uintptr_t)(pointer) | (uintptr_t)(tag) << 56))

int main(void)
{
	char buffer[256] = "";
	char *words[] = { TAGGED("one", 1), TAGGED("two", 0xff), NULL };
	struct iovec out[] = { { TAGGED("ab", 0x80), 2 }, { TAGGED("cde", 3), 3 } };
	struct iovec in = { TAGGED(buffer, 4), 8 };
	struct msghdr message = { .msg_iov = TAGGED(&in, 5), .msg_iovlen = 1 };
	int pair[2];

	begin();
	sys(prctl, PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE);
	sys(prctl, PR_GET_TAGGED_ADDR_CTRL);
	sys(openat, AT_FDCWD, TAGGED("missing", 0x5a), O_RDONLY);
	sys(newfstatat, AT_FDCWD, TAGGED("/dev/null", 0xa5), TAGGED(buffer, 0x81), 0);
	sys(socketpair, AF_UNIX, SOCK_STREAM, 0, TAGGED(pair, 6));
	sys(writev, pair[0], TAGGED(out, 7), 2);
	sys(recvmsg, pair[1], TAGGED(&message, 8), 0);
	sys(write, pair[0], TAGGED("hello", 9), 5);
	sys(read, pair[1], TAGGED(buffer, 10), 8);
	sys(execve, TAGGED("missing", 11), TAGGED(words, 12), NULL);
	sys(mprotect, BAD_ADDRESS, 0, PROT_READ | PROT_BTI | PROT_MTE);
	sys(pkey_alloc, 1, 0xc);
	sys(ioctl, 99, 0x4020aeae, BAD_ADDRESS); /* KVM_ARM_VCPU_INIT */
	sys(prctl, PR_SET_TAGGED_ADDR_CTRL, 1 << 30 | 0xfffe << PR_MTE_TAG_SHIFT | PR_MTE_TCF_SYNC);
	sys(prctl, PR_PAC_RESET_KEYS, PR_PAC_APIAKEY | 0x100);
	sys(prctl, PR_PAC_SET_ENABLED_KEYS, PR_PAC_APDAKEY, PR_PAC_APGAKEY);
	sys(prctl, PR_SVE_SET_VL, PR_SVE_VL_INHERIT | 1);
	sys(prctl, PR_SME_SET_VL, PR_SME_SET_VL_ONEXEC | 1);
	end();
}
