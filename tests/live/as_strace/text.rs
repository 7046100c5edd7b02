//! What is selected, and how it is printed.

use super::{as_strace, assert_has, assert_same};
use crate::support::{compile, fixture, repository, under_both, under_ptrace};

under_both!(prefixes_and_suffixes);
fn prefixes_and_suffixes() {
    let lines = "
        strace -n -a 20 -e getsid,exit_group ./scene
        strace -t -T -e getsid,exit_group ./scene |& hide_digits
        strace -tt -r -f -o out -e getsid ./scene; hide_digits out
        strace -ttt --always-show-pid -e getsid ./scene |& hide_digits
        strace --relative-timestamps=ns --syscall-times=ms -e getsid ./scene |& hide_digits
        strace --timestamps=unix,precision:ms --syscall-times=s -e getsid ./scene |& hide_digits";
    assert_same(
        lines,
        &["99:99:99.999999 (+     9.999999) getsid(9)", " <9.999>"],
    );
}

under_both!(threads_and_children_are_followed_only_under_f);
fn threads_and_children_are_followed_only_under_f() {
    // strace may not have reaped the thread by the last line, which then has a prefix and less padding.
    let lines = "
        strace -e getppid ./scene thread
        strace -f -e getppid -e quiet=exit ./scene thread |& sed '$s/^[^g]*//; $s/ *=/ =/'
        strace -e getsid sh -c './scene; exit 3'
        strace -f -e getsid sh -c './scene; exit 3'
        strace -f -q --seccomp-bpf -e getsid sh -c './scene; exit 3'
        strace -f -o out -e getsid sh -c './scene; exit 3'; cat out
        strace -ff -qq -o apart -e none -e signal=none sh -c './scene; exit 3'; wc -c apart.*";
    assert_same(
        lines,
        &[
            "strace: Process <PID> attached\n[pid <PID>] getsid(0)",
            "0 apart.<PID>",
        ],
    );
}

under_both!(a_fork_is_printed_before_the_lines_of_its_child);
fn a_fork_is_printed_before_the_lines_of_its_child() {
    // dash starts its commands by vfork, which returns only after the child's exec.
    let lines = r#"
        strace -f -o out -e %process dash -c 'for i in 1 2 3 4 5; do dash -c "/bin/true; :"; done; :'
        awk 'NR > 1 && !seen[$1] { early++ } { seen[$1] = 1 } /fork\(|clone3?\(/ { seen[$NF] = ++forks } END { print forks, "forks,", early + 0, "late" }' out"#;
    assert_has(&as_strace(lines), &["\n10 forks, 0 late"]);
}

under_both!(stops_and_execs_from_threads_have_their_lines);
fn stops_and_execs_from_threads_have_their_lines() {
    let lines = "
        strace -ff -o a -e clock_nanosleep,restart_syscall -e 'signal=!CHLD,CONT' ./scene stop; cat a.*
        strace -ff -o b -e none -e signal=TSTP ./scene suspend; cat b.*
        strace -e none ./scene orphan
        strace -f -e none ./scene exec
        strace -e none ./scene exec
        strace -f -qqq -e none ./scene exec";
    let expected = [
        "--- stopped by SIGSTOP ---\nrestart_syscall(<... resuming interrupted clock_nanosleep ...>)",
        "--- stopped by SIGTSTP ---",
        "+++ superseded by execve in pid <PID> +++",
    ];
    assert_same(lines, &expected);
}

under_both!(calls_are_selected_by_status_path_and_descriptor);
fn calls_are_selected_by_status_path_and_descriptor() {
    let lines = "
        strace -Z -e read,write ./scene data
        strace -z -e getsid,write,exit_group ./scene data
        strace -e status=unfinished,failed -e write,exit_group ./scene data
        strace -e trace-fds=4,99 ./scene data
        strace -P /usr/bin -e '!getdents64,statx' ./scene values
        strace -P /usr -P /no -e 'signal=!winch' ./scene values";
    assert_same(lines, &["readv(4, ", "lseek(3, "]);
}

#[test]
fn every_class_has_the_same_members() {
    let classes = "%clock %creds %pure %stat %lstat %fstat %%stat %statfs %fstatfs %%statfs %net memory %signal %process";
    // The calls go on from the one that installs the filter. strace also shows each that it does not know.
    let lines = format!(
        "for class in {classes}; do strace -o out -e $class {}; echo $class: $(grep -o '^[a-z0-9_]*(' out | grep -v ^syscall_ | sort -u); done |& grep -v personality",
        fixture("every_number").display()
    );
    assert_same(&lines, &["%pure: getegid("]);
}

#[cfg(target_arch = "x86_64")]
under_both!(x32_calls_have_their_names);
#[cfg(target_arch = "x86_64")]
fn x32_calls_have_their_names() {
    // The strace here warns that it was built without the structs of x32. It has no names for x32's
    // uretprobe and uprobe, and it gives `rt_sigreturn#64` a mask, though the kernel has no such call.
    let lines = format!(
        r"cp {} x32
        strace -e write,open,lseek,nanosleep,pwritev2 ./x32 |& grep -v 'WARNING\|syscall_\|mode'
        strace --seccomp-bpf -f -e open ./x32 |& grep -v 'WARNING\|syscall_\|64 bit'
        strace -o out ./x32 2>/dev/null; tail -n 11 out
        strace -o out ./x32 all 2>/dev/null; grep ENOSYS out | cut -d'(' -f1 | grep -v 'probe$\|0x4000014f\|0x40000150'
        grep '#64' out | grep -v sigreturn
        strace -e writev -e write=all -o out ./x32 2>/dev/null; grep '^ ' out
        strace -q -c -U calls -S name -e open,write ./x32 |& grep 'x32 mode\|open\|write'",
        fixture("x32_calls").display()
    );
    let expected = [
        r#"open("/none", O_RDONLY)"#,
        r#"writev(99, [{iov_base="/no", iov_len=3}, {iov_base="no", iov_len=2}], 2)"#,
        "writev#64(0xffffffffffffffff, 0x10000040, 0x2)",
        " * 2 bytes in buffer 1\n | 00000  6e 6f ",
        "runs in x32 mode",
        "summary for x32 mode",
    ];
    assert_same(&lines, &expected);
}

under_both!(data_is_dumped_and_spelled_in_hex);
fn data_is_dumped_and_spelled_in_hex() {
    let lines = "
        strace -e read=4,99 -e write=all ./scene data |& scene_only
        strace -s 2 -e 'write=!3' ./scene data |& scene_only
        strace -s 0 -v -e getsid,write,writev,readv ./scene data |& scene_only
        strace -x ./scene data |& scene_only
        strace --strings-in-hex=non-ascii-chars -e write ./scene data
        strace -xx -e getsid,openat,uname,execve ./scene values |& scene_only
        strace -yy -e write ./scene data";
    assert_same(
        lines,
        &[
            " | 00010  61 62 63",
            " = 2 buffers in vector 0",
            r#""\x61\x62\x01"#,
        ],
    );
}

under_both!(values_are_unabridged_or_numbers);
fn values_are_unabridged_or_numbers() {
    // Other processes change the times of these files. Under -X raw, strace drops a flag of statx.
    let lines = r"
        strace -v ./scene values |& scene_only | sed -E 's/(time(_nsec)?|tv_n?sec|mnt_id)=\w+/\1/g; s/20[-0-9T:.]+\+0000/DATE/g'
        strace -X raw -e '!statx' ./scene values |& scene_only
        strace -X verbose ./scene values |& scene_only
        strace -X verbose ./scene data |& scene_only
        strace -X verbose -e clone sh -c './scene; :' |& grep ^clone";
    assert_same(
        lines,
        &[
            r#"...], ["A=1", "#,
            "st_nlink=",
            "openat(-100, ",
            "0x3 /* PROT_READ|PROT_WRITE */",
        ],
    );
}

#[test]
fn netlink_ticks_and_rseq_can_be_numbers() {
    let case = repository().join("tests/golden/net-netlink-variants/case.c");
    let lines = format!(
        "for style in raw verbose; do strace -X $style -e rseq,sendto {}; done",
        compile(&case, &[]).display()
    );
    assert_same(
        &format!("{lines} |& grep -v other"),
        &[
            r#""\x02\x00\x00\x00\x00\x01" /* 02:00:00:00:00:01 */"#,
            "}, 150]",
            "150 /* 1.50 s */",
            "cpu_id=-1",
        ],
    );
}

under_both!(the_table_has_the_same_counts_and_layout);
fn the_table_has_the_same_counts_and_layout() {
    let lines = r"
        strace -c -U calls,errors -S calls ./scene data
        strace -c -U name,errors -S errors -Z ./scene data
        strace -C -U calls -S nothing -e getsid,write ./scene data
        strace -c -f -U calls -S name -o out -e getppid,getsid ./scene thread; cat out
        strace -c -w -O 100s -S name -e read,write ./scene data
        strace -c -w -O 100s -U min-time,max-time,wall-avg -e getsid ./scene
        strace -c -e none true";
    assert_same(
        lines,
        &["% time     seconds  usecs/call     calls    errors syscall\n------ "],
    );
}

under_both!(the_table_counts_a_sleep_only_under_w);
fn the_table_counts_a_sleep_only_under_w() {
    let verdict = r#"-U total-time -e clock_nanosleep sleep 0.5 |& awk '/nanosleep/ { print ($1 >= 0.5 ? "with" : "without"), "the sleep" }'"#;
    let lines = format!("strace -c {verdict}\nstrace -cw {verdict}");
    assert_same(&lines, &["\nwithout the sleep", "\nwith the sleep"]);
}

under_ptrace!(faults_are_injected_alike);
fn faults_are_injected_alike() {
    let lines = "
        strace -e getsid -e fault=getsid ./scene
        strace -e write,read -e inject=write,read:error=eio:when=2 ./scene data
        strace -e getsid -e fault=getsid --inject=getsid:retval=0x10:delay_exit=1ms ./scene
        strace -f -qq -e getppid -e inject=getppid:retval=5:when=1:delay_enter=1 -o out ./scene thread; cat out
        perl -e 'system @ARGV' strace -e getsid -e inject=getsid:signal=USR1 ./scene
        strace -P /usr/bin -e fault=all:error=EXDEV ./scene values
        strace -e none -e fault=write echo untraced";
    assert_same(
        lines,
        &[
            "= 16 (INJECTED) (DELAYED)",
            "si_code=SI_KERNEL",
            "EXDEV",
            "\nuntraced",
        ],
    );
}

under_both!(stacks_follow_their_call);
fn stacks_follow_their_call() {
    // The strace that the tests compare with is built without stacks.
    let printed = as_strace("strace -k -e getsid ./scene");
    assert_has(&printed, &["getsid(0) ", "\n > main "]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_change_of_abi_is_told_and_counted_apart() {
    let lines = "
        strace -e getpid ./scene i386 |& grep -v WARNING
        strace -q -c -U calls -S name -e getpid,getsid ./scene i386 |& grep -v -e WARNING -e total -e ---";
    assert_same(
        lines,
        &[
            "runs in 32 bit mode. ]",
            "System call usage summary for 32 bit mode:",
        ],
    );
}
