/* The verifier's log is shown as the kernel left it. strace shows it as it was before the call. */
#include "../prelude.h"
#include <linux/bpf.h>

int main(void)
{
	struct bpf_insn endless = { .code = BPF_ALU64 | BPF_MOV };
	char log[1024] = "";
	union bpf_attr attr = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 1,
				.insns = (uintptr_t)&endless, .license = (uintptr_t) "GPL",
				.log_level = 1, .log_size = sizeof log, .log_buf = (uintptr_t)log };

	begin();
	sys(bpf, BPF_PROG_LOAD, &attr, offsetof(union bpf_attr, kern_version));
	end();
}
