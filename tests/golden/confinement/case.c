/* Capabilities, seccomp, Landlock and security modules. */
#include "../prelude.h"
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

enum { SYS_get_attr = 459, SYS_set_attr, SYS_list_modules };

int main(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[2] = {
		{ .effective = 1 << CAP_CHOWN, .permitted = 1 << CAP_CHOWN | 1 << CAP_KILL },
		{ .permitted = CAP_TO_MASK(CAP_BPF) },
	};
	struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	struct landlock_path_beneath_attr beneath = { LANDLOCK_ACCESS_FS_EXECUTE, must(open(".", O_PATH)) };
	struct { uint64_t id, flags, size, length; char text[8]; } context = { 101, 0, 40, 6, "label" };
	struct seccomp_notif_sizes sizes;
	uint64_t answers[64];

	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	begin();
	sys(capset, &header, sets);
	sys(capget, &header, sets);
	header.version = _LINUX_CAPABILITY_VERSION_1;
	sys(capget, &header, sets);

	sys(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_LOG, (&(struct sock_fprog){ 1, &allow }));
	sys(seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(unsigned){ SECCOMP_RET_TRAP });
	sys(seccomp, SECCOMP_GET_NOTIF_SIZES, 0, &sizes);

	/* Each of these has a bad flag or descriptor, as a kernel may lack Landlock or any module. */
	sys(landlock_create_ruleset, ((uint64_t[]){ LANDLOCK_ACCESS_FS_EXECUTE, 2, 2 }), 24,
	    LANDLOCK_CREATE_RULESET_VERSION);
	sys(landlock_add_rule, -1, LANDLOCK_RULE_PATH_BENEATH, &beneath, 0);
	sys(landlock_add_rule, -1, 2 /* NET_PORT */, ((uint64_t[]){ 1, 8080 }), 1);
	sys(landlock_restrict_self, -1, 0);
	sys(get_attr, 100, NULL, &(uint32_t){ 0 }, 1);
	sys(set_attr, 101, &context, sizeof context, 1);
	sys(list_modules, answers, &(uint32_t){ sizeof answers }, 0);
	end();
}
