/* prctl, arch_prctl and segments. */
// exact
#include "../prelude.h"
#ifdef __x86_64__
#include <asm/ldt.h>
#include <asm/prctl.h>
#endif
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

int main(void)
{
	char name[16];
	int value;

	begin();
	sys(prctl, PR_SET_NAME, "case");
	sys(prctl, PR_GET_NAME, name);
	sys(prctl, PR_SET_PDEATHSIG, SIGTERM);
	sys(prctl, PR_GET_PDEATHSIG, &value);
	sys(prctl, PR_SET_DUMPABLE, 1);
	sys(prctl, PR_GET_DUMPABLE);
	sys(prctl, PR_SET_KEEPCAPS, 0);
	sys(prctl, PR_SET_UNALIGN, PR_UNALIGN_SIGBUS);
	sys(prctl, PR_GET_TSC, &value);
	sys(prctl, PR_CAPBSET_DROP, CAP_SYS_BOOT);
	sys(prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_CHOWN);
	sys(prctl, PR_SET_SECUREBITS, SECBIT_KEEP_CAPS);
	sys(prctl, PR_GET_SECUREBITS);
	sys(prctl, PR_MCE_KILL, PR_MCE_KILL_SET, PR_MCE_KILL_EARLY);
	sys(prctl, PR_MCE_KILL_GET);
	sys(prctl, PR_SET_NO_NEW_PRIVS, 1);
	sys(prctl, PR_SET_SECCOMP, 2, BAD_ADDRESS);
	sys(prctl, PR_SET_MM, PR_SET_MM_BRK, 0, 0, 1);
	sys(prctl, PR_SET_VMA, PR_SET_VMA_ANON_NAME, 1, 4096, "heap");
	sys(prctl, PR_SET_SPECULATION_CTRL, PR_SPEC_STORE_BYPASS, PR_SPEC_DISABLE, 1);
	sys(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
	sys(prctl, PR_SCHED_CORE, PR_SCHED_CORE_CREATE, -1, PR_SCHED_CORE_SCOPE_THREAD_GROUP);
	sys(prctl, 65 /* PR_SET_MDWE */, 1, 1);
	sys(prctl, 999, 1, 2, 3, 4);

#ifdef __x86_64__
	struct user_desc segment = { .entry_number = 1, .base_addr = 0x1000, .limit = 0xfffff,
				     .seg_32bit = 1, .useable = 1 };
	uint64_t word;

	sys(arch_prctl, ARCH_SET_GS, 0x1000);
	sys(arch_prctl, ARCH_GET_GS, &word);
	sys(arch_prctl, ARCH_GET_CPUID);
	sys(arch_prctl, ARCH_GET_XCOMP_SUPP, &word);
	sys(arch_prctl, ARCH_REQ_XCOMP_PERM, 1);
	sys(modify_ldt, 1, &segment, sizeof segment);
	sys(set_thread_area, &segment);
	sys(get_thread_area, &segment);
#endif
	end();
}
