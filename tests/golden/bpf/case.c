/* bpf: a map and a program that are attached to nothing. */
// exact
#include "../prelude.h"
#include <linux/bpf.h>

/* The union, up to and including its member `last`. */
#define bpf(command, last, ...)                                                          \
	({                                                                               \
		static union bpf_attr attr;                                              \
		attr = (union bpf_attr){ __VA_ARGS__ };                                  \
		sys(bpf, command, &attr, offsetof(union bpf_attr, last) + sizeof attr.last); \
	})

int main(void)
{
	struct bpf_insn accept[] = { { .code = BPF_ALU64 | BPF_MOV }, { .code = BPF_JMP | BPF_EXIT } };
	uint64_t key = 0, value = 0;

	begin();
	int map = bpf(BPF_MAP_CREATE, map_name, .map_type = BPF_MAP_TYPE_HASH, .key_size = 8,
		      .value_size = 8, .max_entries = 1, .map_flags = BPF_F_NO_PREALLOC, .map_name = "golden");
	bpf(BPF_MAP_UPDATE_ELEM, flags, .map_fd = map, .key = (uintptr_t)&key, .value = (uintptr_t)&value,
	    .flags = BPF_NOEXIST);
	bpf(BPF_MAP_GET_NEXT_KEY, next_key, .map_fd = map, .next_key = (uintptr_t)&key);
	bpf(BPF_MAP_DELETE_ELEM, key, .map_fd = map, .key = (uintptr_t)&key);
	bpf(BPF_MAP_FREEZE, map_fd, .map_fd = map);
	int program = bpf(BPF_PROG_LOAD, expected_attach_type, .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
			  .insn_cnt = 2, .insns = (uintptr_t)accept, .license = (uintptr_t) "GPL",
			  .kern_version = 0x60102, .prog_flags = BPF_F_STRICT_ALIGNMENT, .prog_name = "accept");
	bpf(BPF_OBJ_PIN, file_flags, .pathname = (uintptr_t) "missing/pin", .bpf_fd = program);
	bpf(BPF_PROG_ATTACH, attach_flags, .target_fd = -1, .attach_bpf_fd = -1,
	    .attach_type = BPF_CGROUP_DEVICE, .attach_flags = BPF_F_ALLOW_MULTI);
	bpf(BPF_PROG_QUERY, query.prog_cnt, .query = { .target_fd = -1, .query_flags = BPF_F_QUERY_EFFECTIVE });
	bpf(BPF_PROG_TEST_RUN, test.cpu, .test = { .prog_fd = -1, .flags = BPF_F_TEST_RUN_ON_CPU });
	bpf(BPF_TASK_FD_QUERY, task_fd_query.probe_addr, .task_fd_query = { .fd = 9, .flags = 1 });
	/* What follows the type must be zero, so this turns nothing on. */
	sys(bpf, BPF_ENABLE_STATS, ((int[]){ BPF_STATS_RUN_TIME, 1 }), 8);
	sys(bpf, 999, BAD_ADDRESS, 8);
	end();
}
