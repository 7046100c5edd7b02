/*
 * Runs a command under floor.bpf.c, and writes how many calls it saw to a file.
 *
 * usage: floor OBJECT OUTPUT SYSCALL_NUMBER|-1 CMD [ARG...]
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int count_entry(void *calls, void *record, size_t size)
{
	*(long *)calls += !*(__u64 *)record;
	return 0;
}

int main(int argc, char **argv)
{
	struct bpf_object *object = bpf_object__open(argv[1]);
	struct bpf_program *program;
	long calls = 0;
	int status;

	if (!object || bpf_object__load(object))
		err(1, "cannot load %s", argv[1]);
	bpf_object__for_each_program(program, object)
		if (!bpf_program__attach(program))
			err(1, "cannot attach");
	struct ring_buffer *ring =
		ring_buffer__new(bpf_object__find_map_fd_by_name(object, "ring"), count_entry, &calls, NULL);
	pid_t child = fork();

	if (!child) {
		int key = 0, target[] = { getpid(), atoi(argv[3]) };

		if (!bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &key, target, 0))
			execvp(argv[4], argv + 4);
		err(1, "cannot start %s", argv[4]);
	}
	struct pollfd ended = { syscall(SYS_pidfd_open, child, 0), POLLIN };

	do {
		poll(&ended, 1, 5);
		ring_buffer__consume(ring);
	} while (!ended.revents);
	waitpid(child, &status, 0);
	fprintf(fopen(argv[2], "w"), "%ld\n", calls);
	return status != 0;
}
