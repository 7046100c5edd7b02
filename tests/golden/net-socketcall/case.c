/* i386's calls that stand for others. */
// cc: -m32
// no-strace: strace shows the inner call in place of the outer
#include "../prelude.h"
#include <linux/net.h>
#include <sys/socket.h>

int main(void)
{
	begin();
	sys(socketcall, SYS_SOCKET, ((long[]){ AF_UNIX, SOCK_STREAM, 0 }));
	sys(socketcall, SYS_LISTEN, ((long[]){ 99, 5 }));
	sys(socketcall, 99, BAD_ADDRESS);
	sys(ipc, 2 /* SEMGET */, 0x77, 1);
	sys(select, ((long[5]){ -1 }));
	end();
}
