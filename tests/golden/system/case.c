/* The machine and its kernel. What could change them is called without privilege, and must fail. */
#include "../prelude.h"
#include <linux/kexec.h>
#include <linux/membarrier.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/reboot.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

int main(void)
{
	struct kexec_segment segment = { BAD_ADDRESS, 1, (void *)0x1000, 4096 };
	struct { uint32_t size, spare; uint64_t id, type, owner; } query = { 32, 0, 0, 0x4000000, -1 };
	struct utsname names;
	struct sysinfo info;
	char bytes[4];

	begin();
	sys(sethostname, "renamed", 7);
	sys(setdomainname, "example", 7);
	sys(uname, &names);
	sys(sysinfo, &info);
	sys(getrandom, bytes, sizeof bytes, GRND_INSECURE);
	sys(membarrier, MEMBARRIER_CMD_QUERY, 0);
	sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, MEMBARRIER_CMD_FLAG_CPU, 0);
	sys_number(470 /* listns */, &query, NULL, 0, 1);
	end();

	if (setresuid(65534, 65534, 65534))
		return 1;
	begin();
	sys(syslog, 3, NULL, -1);
	sys(syslog, 8, NULL, 7);
	sys(acct, "missing");
	sys(vhangup);
	sys(iopl, 3);
	sys(ioperm, 0x80, 1, 1);
	sys(reboot, LINUX_REBOOT_MAGIC1, 0, LINUX_REBOOT_CMD_RESTART2, "never");
	sys(reboot, 0, LINUX_REBOOT_MAGIC2, LINUX_REBOOT_CMD_CAD_ON);
	sys(init_module, BAD_ADDRESS, 1, "a=1");
	sys(finit_module, -1, "a=1", MODULE_INIT_IGNORE_VERMAGIC);
	sys(delete_module, "missing", O_NONBLOCK);
	sys(kexec_load, 0x1000, 1, &segment, KEXEC_ARCH_ARM | KEXEC_ON_CRASH);
	sys(kexec_file_load, -1, -1, 6, "quiet", KEXEC_FILE_NO_INITRAMFS);

	/* Numbers with no call behind them. */
	sys(_sysctl, NULL);
	sys(create_module, 1, 2);
	sys(get_kernel_syms, 1);
	sys(query_module, 1, 2, 3, 4, 5);
	sys(nfsservctl, 1, 2, 3);
	sys(getpmsg, 1, 2, 3, 4, 5);
	sys(putpmsg, 1, 2, 3, 4, 5);
	sys(afs_syscall, 1, 2, 3, 4, 5);
	sys(tuxcall, 1, 2, 3);
	sys(security, 1, 2, 3);
	sys(lookup_dcookie, 1, 2, 3);
	sys(epoll_ctl_old, 1, 2, 3, 4);
	sys(epoll_wait_old, 1, 2, 3, 4);
	sys(vserver, 1, 2, 3, 4, 5);
	sys_number(400, 1, 2, 3, 4, 5, 6);
	end();
}
