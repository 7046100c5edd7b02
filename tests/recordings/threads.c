/* What 2-threads.rtrace recorded: each kind of record that refers back to an earlier one. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t leader;

static void *exec_from_thread(void *program)
{
	execl(program, "again", "child", NULL);
	return NULL;
}

static void *outlive_leader(void *unused)
{
	pthread_join(leader, NULL);
	write(3, "last", 4);
	_exit(5);
	return unused;
}

int main(int argc, char **argv)
{
	static char page[4096];
	struct iovec pages[] = { { page, 4096 }, { page + 1, 4000 }, { page + 2, 4000 } };
	pthread_t thread;

	if (argc > 1)
		return write(3, "again", 5) != 5;
	open("note", O_RDWR | O_CREAT, 0644);
	/* Arguments this long go ahead in parts. */
	writev(3, pages, 3);
	write(3, "same", 4);
	if (!fork()) {
		pthread_create(&thread, NULL, exec_from_thread, argv[0]);
		pause();
	}
	wait(NULL);
	leader = pthread_self();
	pthread_create(&thread, NULL, outlive_leader, NULL);
	pthread_exit(NULL);
}
