/* Requests on files and sockets, one of each table of names, and unknown ones. */
// exact
#include "../prelude.h"
#include <linux/fs.h>
#include <linux/kvm.h>
#include <linux/loop.h>
#include <linux/nsfs.h>
#include <linux/perf_event.h>
#include <linux/sockios.h>
#include <linux/usbdevice_fs.h>
#include <linux/vhost.h>
#include <net/if.h>
#include <sound/asound.h>
#include <sys/ioctl.h>

int main(void)
{
	int file = must(open("file", O_RDWR | O_CREAT, 0600)), number = 1;
	int udp = must(socket(AF_INET, SOCK_DGRAM, 0));
	struct ifreq interface = { .ifr_name = "lo" }, list[2];
	struct ifconf all = { sizeof(list), { (char *)list } };

	begin();
	sys(ioctl, file, FIONBIO, &number);
	sys(ioctl, file, FIONREAD, &number);
	sys(ioctl, file, FIOASYNC, &number);
	sys(ioctl, file, FIOCLEX);
	sys(ioctl, file, FIONCLEX);
	sys(ioctl, file, FIOQSIZE, &(long){ 0 });
	sys(ioctl, file, FIGETBSZ, &number);
	sys(ioctl, -1, FICLONE, file);
	sys(ioctl, -1, FICLONERANGE, &((struct file_clone_range){ file, 1, 2, 3 }));
	sys(ioctl, file, FS_IOC_SETFLAGS, &(int){ FS_NODUMP_FL | FS_NOATIME_FL });
	sys(ioctl, file, FS_IOC_GETFLAGS, &number);
	sys(ioctl, -1, FS_IOC_SETFLAGS, &(int){ -1 });
	sys(ioctl, -1, FITRIM, &((struct fstrim_range){ 1, 2, 3 }));
	sys(ioctl, -1, BLKGETSIZE64, BAD_ADDRESS);
	sys(ioctl, -1, BLKRRPART);

	sys(ioctl, udp, SIOCGIFINDEX, &interface);
	sys(ioctl, udp, SIOCGIFNAME, &interface);
	sys(ioctl, udp, SIOCGIFFLAGS, &interface);
	sys(ioctl, -1, SIOCSIFFLAGS, &interface);
	sys(ioctl, udp, SIOCGIFMTU, &interface);
	sys(ioctl, udp, SIOCGIFTXQLEN, &interface);
	sys(ioctl, udp, SIOCGIFADDR, &interface);
	sys(ioctl, udp, SIOCGIFNETMASK, &interface);
	sys(ioctl, udp, SIOCGIFHWADDR, &interface);
	sys(ioctl, -1, SIOCGIFMTU, &interface);
	sys(ioctl, -1, SIOCGIFNAME, &interface);
	sys(ioctl, udp, SIOCGIFCONF, &all);
	all = (struct ifconf){ 0 };
	sys(ioctl, udp, SIOCGIFCONF, &all);
	sys(ioctl, -1, SIOCGIFCONF, &all);

	sys(ioctl, -1, _IO('d', 0x1e) /* DRM_IOCTL_SET_MASTER */);
	sys(ioctl, -1, KVM_GET_API_VERSION);
	sys(ioctl, -1, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP);
	sys(ioctl, -1, PERF_EVENT_IOC_SET_OUTPUT, file);
	sys(ioctl, -1, PERF_EVENT_IOC_SET_FILTER, "pid == 1");
	sys(ioctl, -1, PERF_EVENT_IOC_PERIOD, &(uint64_t){ 1000 });
	sys(ioctl, -1, SNDRV_CTL_IOCTL_CARD_INFO, BAD_ADDRESS);
	sys(ioctl, -1, SNDRV_PCM_IOCTL_PREPARE);
	sys(ioctl, -1, USBDEVFS_SUBMITURB, BAD_ADDRESS);
	sys(ioctl, -1, VHOST_SET_OWNER);
	sys(ioctl, -1, NS_GET_OWNER_UID, BAD_ADDRESS);
	sys(ioctl, -1, LOOP_SET_STATUS64, BAD_ADDRESS);
	sys(ioctl, -1, _IOWR(0xee, 0x77, char[24]), BAD_ADDRESS);
	sys(ioctl, -1, _IO(0xee, 0), 5);
	end();
}
