/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reports each change to a process's code and root, on a ring whose reader is woken at once. */
#pragma once

#include "../ids.h"
#include "../path.h"
#include "kernel.h"
#include "records.h"

#define MAX_PROCESSES 32768
#define PATH_MAX 4096
#define NAME_SIZE 256

struct space {
	__u64 born, started;
	__u64 changed; /* the time of the last change that was sent */
	__u64 lost;    /* one was not, so the reader must start afresh */
	__u64 anonymous_start, anonymous_end; /* bounds of all the anonymous code that has been reported */
};

/* Both are keyed by the kernel's id of a process. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct space);
} spaces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct interpreter);
} interpreters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} space_changes SEC(".maps");

struct file_change {
	struct space_change change;
	char names[PATH_MAX + NAME_SIZE]; /* each ends in NUL; innermost first */
	__u64 names_size;
	struct climb at;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct file_change);
} file_scratch SEC(".maps");

static __always_inline struct space *find_space(__u32 process)
{
	return bpf_map_lookup_elem(&spaces, &process);
}

GLOBAL int describe_task(struct space_change *change, __u64 task)
{
	__u64 fs = PEEK(task_struct, task, fs);
	__u64 mount = PEEK(fs_struct, fs, root.mnt) - bpf_core_field_offset(struct mount, mnt);
	__u64 namespace = PEEK(nsproxy, PEEK(task_struct___stacks, task, nsproxy), mnt_ns);

	if (!change)
		return 0;
	change->process = PEEK(task_struct, task, tgid);
	change->pid = pid_in_ns(task, settings.pid_ns);
	change->tid = tid_in_ns(task, settings.pid_ns);
	change->inner_pid = PEEK(upid, innermost_upid(PEEK(task_struct, task, group_leader)), nr);
	change->root.namespace = PEEK(mnt_namespace, namespace, ns.inum);
	change->root.mount = PEEK(mount___stacks, mount, mnt_id);
	change->root.inode = PEEK(inode, PEEK(dentry, PEEK(fs_struct, fs, root.dentry), d_inode), i_ino);
	change->first_stack = first_stack(task);
	return 0;
}

static __always_inline void send_change(struct space_change *change, __u64 size, __u64 task)
{
	struct space *space;

	describe_task(change, task);
	if (!(space = find_space(change->process)))
		return;
	change->time = bpf_ktime_get_ns();
	change->born = space->born;
	change->started = space->started;
	if (change->kind == CHANGE_MAP_ANONYMOUS) {
		if (!space->anonymous_end || change->start < space->anonymous_start)
			space->anonymous_start = change->start;
		if (change->end > space->anonymous_end)
			space->anonymous_end = change->end;
	}
	if (bpf_ringbuf_output(&space_changes, change, size, BPF_RB_FORCE_WAKEUP)) {
		space->lost = true;
		return;
	}
	space->changed = change->time;
	if (change->kind == CHANGE_ADOPT)
		space->lost = false;
}

/* Any change but a mapping by a call. */
GLOBAL int report(__u64 task, __u32 kind, __u64 start, __u64 end)
{
	struct space_change change = { .kind = kind, .parent = current_process(), .start = start, .end = end };

	send_change(&change, sizeof(change), task);
	return 0;
}

/* The reader takes what it has not seen happen from /proc. */
static __always_inline struct space *known_space(__u64 task)
{
	__u32 process = PEEK_INLINE(task_struct, task, tgid);
	struct space *space = find_space(process);

	if (!space) {
		__u64 started = PEEK(task_struct___stacks, PEEK(task_struct, task, group_leader), start_time);
		struct space found = { .born = bpf_ktime_get_ns(), .started = started, .lost = true };

		bpf_map_update_elem(&spaces, &process, &found, BPF_NOEXIST);
		space = find_space(process);
	}
	if (space && space->lost)
		report(task, CHANGE_ADOPT, 0, 0);
	return space;
}

static __always_inline struct file_change *get_file_scratch(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&file_scratch, &zero);
}

/* Returns true at the end of the path. `names` has room for PATH_MAX + NAME_SIZE bytes. */
static __always_inline bool add_name_to(char *names, __u64 *names_size, struct climb *at)
{
	enum climbed climbed;
	__u64 dentry, size;
	long length;

	if ((size = *names_size) >= PATH_MAX)
		return true;
	dentry = at->dentry;
	climbed = climb(at);
	/* A memfd has a name, but no directory. */
	if (climbed == CLIMB_NAME || (climbed == CLIMB_DONE && !size)) {
		length = bpf_probe_read_kernel_str(&names[size], NAME_SIZE, (void *)PEEK(dentry, dentry, d_name.name));
		*names_size += length > 0 ? length : 0;
	}
	return climbed == CLIMB_DONE;
}

GLOBAL int add_name(void)
{
	struct file_change *file = get_file_scratch();

	return !file || add_name_to(file->names, &file->names_size, &file->at);
}

static long next_name(__u32 index __attribute__((unused)), void *context __attribute__((unused)))
{
	return add_name() ? 1 : 0;
}

static __always_inline __u64 timespec_ns(__u64 time)
{
	return PEEK(timespec64___stacks, time, tv_sec) * 1000000000 + PEEK(timespec64___stacks, time, tv_nsec);
}

static __always_inline __u64 modified_ns(__u64 inode)
{
	__u64 time;

	if (bpf_core_field_exists(struct inode___6_11, i_mtime_sec))
		return PEEK(inode___6_11, inode, i_mtime_sec) * 1000000000 + PEEK(inode___6_11, inode, i_mtime_nsec);
	if (bpf_core_field_exists(struct inode___6_7, __i_mtime))
		time = FIELD_AT(inode___6_7, inode, __i_mtime);
	else
		time = FIELD_AT(inode___stacks, inode, i_mtime);
	return timespec_ns(time);
}

/* From Linux 6.13 the top bit of the nanoseconds says whether stat has read them. */
#define I_CTIME_QUERIED (1U << 31)

static __always_inline __u64 changed_ns(__u64 inode)
{
	if (bpf_core_field_exists(struct inode___6_11, i_ctime_sec))
		return PEEK(inode___6_11, inode, i_ctime_sec) * 1000000000 +
		       (PEEK(inode___6_11, inode, i_ctime_nsec) & ~I_CTIME_QUERIED);
	if (bpf_core_field_exists(struct inode___6_6, __i_ctime))
		return timespec_ns(FIELD_AT(inode___6_6, inode, __i_ctime));
	return timespec_ns(FIELD_AT(inode___stacks, inode, i_ctime));
}

#define FMODE_OPEN_FOR_WRITING 0x2

struct inode___locks { void *i_flctx; } __attribute__((preserve_access_index));
struct file___mode { unsigned int f_mode; } __attribute__((preserve_access_index));

/* The current task has mapped code; `mapped` is the address of its struct file, or 0. */
GLOBAL int report_mapping(__u64 mapped, __u64 start, __u64 end, __u64 offset)
{
	struct file_change *file = get_file_scratch();
	__u64 task = bpf_get_current_task(), inode, size;

	if (!file)
		return 0;
	file->change = (struct space_change){ .kind = CHANGE_MAP_ANONYMOUS, .start = start, .end = end };
	/* A call of report() would take more stack than Linux 6.1 allows. */
	if (!mapped) {
		send_change(&file->change, sizeof(file->change), task);
		return 0;
	}
	inode = PEEK(file, mapped, f_inode);
	file->change.kind = CHANGE_MAP_FILE;
	file->change.offset = offset;
	file->change.file.device = PEEK(super_block___stacks, PEEK(inode, inode, i_sb), s_dev);
	file->change.file.inode = PEEK(inode, inode, i_ino);
	file->change.file.size = PEEK(inode___stacks, inode, i_size);
	file->change.file.modified_ns = modified_ns(inode);
	file->change.file.changed_ns = changed_ns(inode);
	file->change.has_had_locks = PEEK(inode___locks, inode, i_flctx) != 0;
	file->change.is_writable = PEEK(file___mode, mapped, f_mode) & FMODE_OPEN_FOR_WRITING;
	file->names_size = 0;
	start_climb(&file->at, task, FIELD_AT(file, mapped, f_path));
	bpf_loop(MAX_CLIMB, next_name, NULL, 0);
	size = file->names_size;
	if (size <= sizeof(file->names))
		send_change(&file->change, sizeof(file->change) + size, task);
	return 0;
}

/* The mapping that was at `from` is now at `start`. */
GLOBAL int report_remap(__u64 from, __u64 start, __u64 end)
{
	struct file_change *file = get_file_scratch();

	if (!file)
		return 0;
	file->change = (struct space_change){ .kind = CHANGE_REMAP, .start = start, .end = end, .offset = from };
	send_change(&file->change, sizeof(file->change), bpf_get_current_task());
	return 0;
}

/* The reader compares these pieces of a mapping with a file. One that is not in memory is all zeros. */
GLOBAL int report_samples(__u64 start, __u64 end)
{
	struct file_change *file = get_file_scratch();
	__u64 step = (end - start) / SAMPLES;

	if (!file)
		return 0;
	file->change = (struct space_change){ .kind = CHANGE_SAMPLES, .start = start, .end = end };
	for (__u32 i = 0; i < SAMPLES; i++)
		bpf_probe_read_user(&file->names[i * SAMPLE_SIZE], SAMPLE_SIZE, (void *)(start + i * step));
	send_change(&file->change, sizeof(file->change) + SAMPLES * SAMPLE_SIZE, bpf_get_current_task());
	return 0;
}

#define VM_EXEC 0x4

struct area {
	__u64 start, end, offset, file;
	bool is_code;
};

static long copy_area(struct task_struct *task __attribute__((unused)), struct vm_area_struct *vma,
		      struct area *area)
{
	area->start = vma->vm_start;
	area->end = vma->vm_end;
	area->offset = vma->vm_pgoff * PAGE_SIZE;
	area->is_code = vma->vm_flags & VM_EXEC;
	bpf_core_read(&area->file, sizeof(area->file), &vma->vm_file);
	return 0;
}

/* Fails while another thread is changing the address space. */
static __always_inline bool find_area(__u64 address, struct area *area)
{
	return !bpf_find_vma(bpf_get_current_task_btf(), address, copy_area, area, 0);
}

#define MAX_PROTECTED_AREAS 4
#define MIN_HUGE_PAGE_SIZE (2 << 20)
#define PROT_READ 0x1
#define READ_IMPLIES_EXEC 0x400000
#define MREMAP_FIXED 0x2
#define IPC_SHMAT 21
#define SHM_EXEC 0100000

struct task_struct___personality { unsigned int personality; } __attribute__((preserve_access_index));

static __always_inline bool makes_code(__u64 task, __u64 protection)
{
	return protection & PROT_EXEC ||
	       (protection & PROT_READ && PEEK(task_struct___personality, task, personality) & READ_IMPLIES_EXEC);
}

/* A JIT compiler protects small pieces of anonymous memory all the time, and must not pay for samples. */
static __always_inline bool may_be_copied_code(__u64 task, __u64 start, __u64 end)
{
	__u64 mm = PEEK(task_struct, task, mm);

	return end - start >= MIN_HUGE_PAGE_SIZE ||
	       (start < PEEK(mm_struct___stacks, mm, end_code) && end > PEEK(mm_struct___stacks, mm, start_code));
}

/* Reports the first area of a range that has become executable, and returns where that ends. */
static __always_inline __u64 follow_protected(__u64 task, __u64 start, __u64 end, struct area *area, bool is_last)
{
	/* What cannot be looked up counts as anonymous. Its samples may still show it to be a file's code. */
	bool is_known = !is_last && find_area(start, area);
	__u64 file = is_known ? area->file : 0;

	if (is_known && area->end < end)
		end = area->end;
	report_mapping(file, start, end, area->offset + start - area->start);
	if (!is_known || file || may_be_copied_code(task, start, end))
		report_samples(start, end);
	return end;
}

static __always_inline __u64 page_end(__u64 start, __u64 size)
{
	return (start + size + PAGE_SIZE - 1) & ~((__u64)PAGE_SIZE - 1);
}

/*
 * Follows a call that has returned, in any thread of a known process, selected or not. Every call that
 * can make code appear at an address must be here, or the names of the code before it would stay.
 */
static __always_inline void follow_call(struct pt_regs *regs, bool compat, __s64 ret)
{
	enum call_role role = role_of(compat, call_number(regs));
	__u64 task = bpf_get_current_task(), args[6];
	struct area area = {};
	struct space *space;

	if (role == ROLE_NONE || role >= ROLE_EXECS)
		return;
	call_arguments(regs, compat, args);
	if ((role <= ROLE_PROTECTS && !makes_code(task, args[2])) || !(space = find_space(current_process())))
		return;
	if (role == ROLE_MAPS) {
		__u64 file = args[3] & MAP_ANONYMOUS ? 0 : file_of_fd(task, args[4]);

		report_mapping(file, ret, page_end(ret, args[1]), compat ? args[5] * MMAP2_UNIT : args[5]);
	} else if (role == ROLE_PROTECTS) {
		__u64 start = args[0], end = page_end(start, args[1]);

		for (__u32 i = 0; i <= MAX_PROTECTED_AREAS && start < end; i++)
			start = follow_protected(task, start, end, &area, i == MAX_PROTECTED_AREAS);
	} else if (role == ROLE_REMAPS) {
		/* Most are those of realloc. */
		if (find_area(ret, &area) && !area.is_code)
			return;
		report_remap(args[0], ret, page_end(ret, args[2]));
		if (args[3] & MREMAP_FIXED)
			report_samples(ret, page_end(ret, args[2]));
	} else if (role == ROLE_MAPS_INDIRECTLY) {
		/* remap_file_pages returns 0. */
		if (!find_area(ret ?: args[0], &area))
			space->lost = true;
		else if (area.is_code)
			report_mapping(area.file, area.start, area.end, area.offset);
	} else if (role == ROLE_MAY_ATTACH) {
		if ((__u16)args[0] == IPC_SHMAT && args[2] & SHM_EXEC)
			space->lost = true;
	} else {
		report(task, CHANGE_ROOT, 0, 0);
	}
}

static __always_inline struct space *new_space(__u32 process, bool lost)
{
	__u64 now = bpf_ktime_get_ns();
	struct space space = { .born = now, .started = now, .lost = lost };

	/* If there is no room, an old space of this process must not stay in use. */
	if (bpf_map_update_elem(&spaces, &process, &space, BPF_ANY))
		bpf_map_delete_elem(&spaces, &process);
	return find_space(process);
}

SEC(NEW_TASK_SECTION)
int space_on_fork(__u64 *ctx)
{
	struct task_struct *parent = bpf_get_current_task_btf(), *child = (void *)ctx[0];
	__u32 from = parent->tgid, process = child->tgid;
	struct space *original = find_space(from), *copy;
	struct interpreter *python, inherited;

	if (!original || process == from || !(copy = new_space(process, original->lost)))
		return 0;
	copy->anonymous_start = original->anonymous_start;
	copy->anonymous_end = original->anonymous_end;
	/* The child's first call may come before the reader hears of it. */
	if ((python = bpf_map_lookup_elem(&interpreters, &from)) && python->born == original->born) {
		inherited = *python;
		inherited.born = copy->born;
		bpf_map_update_elem(&interpreters, &process, &inherited, BPF_ANY);
	}
	return report(address_of(child), CHANGE_FORK, 0, 0);
}

/*
 * The kernel maps the program, its loader and the vDSO; the loader does the rest by calls. This runs as
 * the exec returns, so that one program alone uses file_scratch.
 */
GLOBAL int follow_exec(void)
{
	__u64 task = bpf_get_current_task(), mm = PEEK(task_struct, task, mm);
	__u64 code_end = PEEK(mm_struct___stacks, mm, end_code);
	__u32 process = current_process();
	__u64 entry = USER_REGISTER(ip);
	struct area area = {};
	struct space *space;

	if (!find_space(process) && !traced_state((void *)task))
		return 0;
	bpf_map_delete_elem(&interpreters, &process);
	if (!(space = new_space(process, false)))
		return 0;
	report(task, CHANGE_EXEC, 0, 0);
	if (!find_area(PEEK(mm_struct___stacks, mm, start_code), &area))
		goto lost;
	/* A program may have several segments of code. */
	code_end = code_end > area.end ? code_end : area.end;
	report_mapping(PEEK(mm_struct___stacks, mm, exe_file), area.start, code_end, area.offset);
	if (entry < area.start || entry >= code_end) {
		if (!find_area(entry, &area))
			goto lost;
		report_mapping(area.file, area.start, area.end, area.offset);
	}
	if (find_area(PEEK(mm_struct___stacks, mm, context.vdso), &area))
		report(task, RUNS_32_BIT() ? CHANGE_MAP_VDSO_32 : CHANGE_MAP_VDSO_64,
		       area.start, area.end);
	return 0;
lost:
	space->lost = true;
	return 0;
}

static __always_inline void follow_exit(__u64 *ctx, __u32 copy __attribute__((unused)))
{
	struct task_struct *task = (void *)ctx[0];
	__u32 process = task->tgid;

	if (task->signal->live.counter || !find_space(process))
		return;
	report(bpf_get_current_task(), CHANGE_END, 0, 0);
	bpf_map_delete_elem(&spaces, &process);
	bpf_map_delete_elem(&interpreters, &process);
}
PROGRAM_WITH_SPARES(sched_process_exit, space_on_exit, follow_exit)

/* Run once at attach, so that even a target's first stack has its Python frames. */
SEC("iter/task")
int adopt_spaces(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (task && !(task->flags & PF_EXITING) && traced_state(task))
		known_space(address_of(task));
	return 0;
}
