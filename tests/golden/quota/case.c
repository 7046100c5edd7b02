/* Quotas, on a device and a descriptor that do not exist. */
#include "../prelude.h"
#include <linux/dqblk_xfs.h>
#include <linux/quota.h>

#define command(name, type) ((unsigned)(name) << SUBCMDSHIFT | (type))

int main(void)
{
	struct if_dqinfo info = { 60, 120, DQF_ROOT_SQUASH, IIF_BGRACE | IIF_FLAGS };
	struct if_dqblk limits = { 1, 2, 3, 4, 5, 6 };
	struct fs_disk_quota xfs = { .d_version = 1, .d_flags = FS_USER_QUOTA, .d_id = 7, .d_bcount = 8 };

	begin();
	sys(quotactl, command(Q_SYNC, USRQUOTA), "missing");
	sys(quotactl, command(Q_QUOTAON, GRPQUOTA), "missing", QFMT_VFS_V1, "aquota.group");
	sys(quotactl, command(Q_SETINFO, PRJQUOTA), "missing", 0, &info);
	sys(quotactl, command(Q_SETQUOTA, USRQUOTA), "missing", 0, &limits);
	sys(quotactl, command(Q_GETQUOTA, USRQUOTA), "missing", 7, &limits);
	sys(quotactl_fd, -1, command(Q_XSETQLIM, USRQUOTA), 7, &xfs);
	sys(quotactl_fd, -1, command(Q_XQUOTAON, USRQUOTA), 0, &(int){ FS_QUOTA_UDQ_ENFD });
	end();
}
