/* Watching files. */
#include "../prelude.h"
#include <sys/fanotify.h>
#include <sys/inotify.h>

int main(void)
{
	begin();
	sys(inotify_init);
	int fd = sys(inotify_init1, IN_CLOEXEC | IN_NONBLOCK);
	int watch = sys(inotify_add_watch, fd, ".", IN_CREATE | IN_CLOSE | IN_ONLYDIR);
	sys(inotify_rm_watch, fd, watch);
	fd = sys(fanotify_init, FAN_CLASS_NOTIF | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY | O_CLOEXEC);
	sys(fanotify_mark, fd, FAN_MARK_ADD | FAN_MARK_ONLYDIR, FAN_OPEN | FAN_ONDIR, AT_FDCWD, ".");
	sys(fanotify_mark, fd, FAN_MARK_FLUSH, 0, -1, NULL);
	end();
}
