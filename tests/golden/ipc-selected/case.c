/* A 32-bit program's System V calls go through ipc, and are selected by their own names. */
// only: x86_64
// cc: -m32
// rtrace: -e access,shmget,semop
// no-strace: strace has other names for the inner calls of ipc
#include "../prelude.h"
#include <linux/ipc.h>

int main(void)
{
	begin();
	sys(ipc, SHMGET, 0x1234, 4096, 0);
	sys(ipc, MSGGET, 0x1234, 0);
	sys(ipc, SEMOP, -1, 0);
	sys(ipc, 99);
	end();
}
