//! How each dialect spells a call whose captured memory is known.

use rtrace_beauty::descriptor::{Endpoints, File, Socket};
use rtrace_beauty::*;

const CWD: u64 = -100i64 as u64;

#[derive(Default)]
struct Fixed {
    memory: Vec<(u64, Vec<u8>)>,
    /// Of descriptor 3.
    descriptor: Option<Descriptor>,
    /// Of descriptor 4, at entry.
    closed: Option<Descriptor>,
    exec: Option<Exec>,
}

impl Snapshot for Fixed {
    fn memory(&self, _: When, address: u64) -> Option<Captured<'_>> {
        let (_, bytes) = self.memory.iter().find(|(start, _)| *start == address)?;
        Some(Captured { bytes, cut: false })
    }

    fn descriptor(&self, when: When, fd: i32) -> Option<&Descriptor> {
        match (fd, when) {
            (4, When::Entry) => self.closed.as_ref(),
            (3 | 4, _) => self.descriptor.as_ref(),
            _ => None,
        }
    }

    fn task_name(&self, pid: i32) -> Option<&[u8]> {
        (pid == 7).then_some(b"cat")
    }

    fn exec(&self) -> Option<&Exec> {
        self.exec.as_ref()
    }
}

fn memory(blocks: &[(u64, &[u8])]) -> Fixed {
    let memory = blocks
        .iter()
        .map(|&(address, bytes)| (address, bytes.to_vec()))
        .collect();
    Fixed {
        memory,
        ..Fixed::default()
    }
}

impl Fixed {
    fn call(&self, name: &str, given: &[u64], ret: Option<i64>) -> Call<'_> {
        let abi = Abi::X86_64;
        let nr = syscalls(abi)
            .find(|syscall| syscall.name() == name)
            .unwrap()
            .nr() as i32;
        let args = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        Call {
            abi,
            nr,
            args,
            ret,
            snapshot: self,
        }
    }
}

fn line(call: &Call, style: &Style) -> String {
    let mut out = Vec::new();
    write_call(call, style, &mut out);
    out.extend(
        if style.dialect == Dialect::Json {
            ","
        } else {
            " = "
        }
        .bytes(),
    );
    write_result(call, style, &mut out);
    String::from_utf8(out).unwrap()
}

fn lines(call: &Call) -> [String; 3] {
    [Dialect::Perf, Dialect::Strace, Dialect::Json].map(|dialect| {
        line(
            call,
            &Style {
                dialect,
                ..Style::default()
            },
        )
    })
}

#[test]
fn a_failure_in_each_dialect() {
    let fixed = memory(&[(0x10, b"/nope\0")]);
    let expected = [
        r#"openat(dfd: CWD, filename: "/nope", flags: RDONLY) = -1 ENOENT (No such file or directory)"#,
        r#"openat(AT_FDCWD, "/nope", O_RDONLY) = -1 ENOENT (No such file or directory)"#,
        r#""name":"openat","args":{"dfd":-100,"filename":"/nope","flags":["O_RDONLY"],"mode":0},"fds":{},"ret":-1,"errno":"ENOENT""#,
    ];
    assert_eq!(
        lines(&fixed.call("openat", &[CWD, 0x10], Some(-2))),
        expected
    );
}

#[test]
fn bytes_are_escaped_and_cut() {
    let mut fixed = memory(&[(0x10, "é\u{202e}\x1b1".as_bytes()), (0x20, b"\xff")]);
    let path = b"/a\n".to_vec();
    fixed.descriptor = Some(Descriptor::File(File {
        path,
        deleted: true,
        cut: false,
    }));
    let expected = [
        r#"write(fd: 3</a\n>(deleted), buf: "é\342\200\256\0331"..., count: 99) = ?"#,
        r#"write(3, "\303\251\342\200\256\0331"..., 99) = ?"#,
        r#""name":"write","args":{"fd":3,"buf":{"text":"é\u202e\u001b1","cut":true},"count":99},"fds":{"3":"/a\n (deleted)"},"ret":null"#,
    ];
    assert_eq!(lines(&fixed.call("write", &[3, 0x10, 99], None)), expected);
    assert!(lines(&fixed.call("write", &[3, 0x20, 1], None))[2].contains(r#""buf":{"hex":"ff"}"#));
}

#[test]
fn switches_of_the_perf_dialect() {
    let fixed = memory(&[(0x10, b"a\0")]);
    let call = fixed.call("unlinkat", &[CWD, 0x10], Some(0));
    let full = Style {
        show_zeros: true,
        show_prefix: true,
        ..Style::default()
    };
    assert_eq!(
        line(&call, &full),
        r#"unlinkat(dfd: AT_FDCWD, pathname: "a", flag: 0) = 0"#
    );
    assert_eq!(
        line(
            &call,
            &Style {
                color: true,
                ..Style::default()
            }
        ),
        "\x1b[33munlinkat\x1b[39m(dfd: \x1b[36mCWD\x1b[39m, pathname: \x1b[32m\"a\"\x1b[39m) = 0"
    );
}

#[test]
fn restart_codes_and_task_names() {
    let expected = [
        "migrate_pages(pid: 7 (cat)) = ? ERESTARTSYS (To be restarted if SA_RESTART is set)",
        "migrate_pages(7, 0, NULL, NULL) = ? ERESTARTSYS (To be restarted if SA_RESTART is set)",
        r#""name":"migrate_pages","args":{"pid":7,"maxnode":0,"old_nodes":"0x0","new_nodes":"0x0"},"fds":{},"pids":{"7":"cat"},"ret":-1,"errno":"ERESTARTSYS""#,
    ];
    assert_eq!(
        lines(&Fixed::default().call("migrate_pages", &[7], Some(-512))),
        expected
    );
    assert_eq!(
        errno_by_name("ewouldblock").and_then(errno_name),
        Some("EAGAIN")
    );
}

#[test]
fn sockets_are_described_as_strace_does() {
    let (local, peer) = ("[::1]:1".parse().ok(), "[::1]:2".parse().ok());
    let unix = Endpoints::Unix {
        peer_inode: Some(6),
        name: b"\0abc".into(),
        peer_name: vec![],
    };
    let cases = [
        (
            "UDPv6",
            Endpoints::Inet { local, peer },
            "UDPv6:[[::1]:1->[::1]:2]",
        ),
        (
            "TCP",
            Endpoints::Inet {
                local: None,
                peer: None,
            },
            "TCP:[5]",
        ),
        ("UNIX-STREAM", unix, "UNIX-STREAM:[5->6,@\"abc\"]"),
        (
            "NETLINK",
            Endpoints::Netlink { port: 9 },
            "NETLINK:[ROUTE:9]",
        ),
    ];
    let style = Style {
        dialect: Dialect::Strace,
        describe_fds: true,
        ..Style::default()
    };
    for (name, endpoints, expected) in cases {
        let socket = Socket {
            inode: 5,
            family: 0,
            kind: 0,
            protocol: 0,
            protocol_name: name.into(),
            endpoints,
        };
        let fixed = Fixed {
            descriptor: Some(Descriptor::Socket(socket)),
            ..Fixed::default()
        };
        let call = fixed.call("close", &[3], Some(0));
        assert_eq!(line(&call, &style), format!("close(3<{expected}>) = 0"));
        assert_eq!(lines(&call)[0], "close(fd: 3) = 0");
    }
}

#[test]
fn exec_falls_back_on_the_kernels_copy() {
    let strace =
        |fixed: &Fixed| lines(&fixed.call("execve", &[0x10, 0x20, 0x30], Some(0)))[1].clone();
    let exec = Exec {
        filename: b"/x".into(),
        argv: b"x\0y\0".into(),
        argc: 2,
        envc: 1,
        interpreted: false,
    };
    let mut fixed = Fixed {
        exec: Some(exec.clone()),
        ..Fixed::default()
    };
    assert_eq!(
        strace(&fixed),
        r#"execve("/x", ["x", "y"], 0x30 /* 1 var */) = 0"#
    );

    fixed.exec = Some(Exec {
        argv: b"/bin/sh\0/x\0y\0".into(),
        argc: 3,
        interpreted: true,
        ..exec
    });
    fixed.memory = vec![(0x20, [0x40u64, 0x50, 0].map(u64::to_le_bytes).concat())];
    assert_eq!(
        strace(&fixed),
        r#"execve("/x", [0x40, "y"], 0x30 /* 1 var */) = 0"#
    );
}

#[test]
fn operands_are_paths_with_their_directories() {
    let fixed = memory(&[(0x10, b"a\0"), (0x20, b"\0")]);
    let check = |name, args: &[u64], expected: &[Operand]| {
        let (call, mut found) = (fixed.call(name, args, Some(0)), Vec::new());
        operands(&call, &mut |operand| found.push(operand));
        assert_eq!(found, expected, "{name}");
    };
    let at = |dirfd| Operand::Path { dirfd, path: b"a" };
    check("renameat", &[4, 0x10, CWD, 0x10], &[at(4), at(-100)]);
    check("symlinkat", &[0x10, 4, 0x10], &[at(4)]);
    check("newfstatat", &[4, 0x20], &[Operand::Fd(4)]);
    check("mmap", &[0, 0, 0, 0, u64::MAX], &[]);
}

#[test]
fn transfers_count_bytes() {
    let mut messages = [0; 3 * 64];
    (messages[56], messages[64 + 56], messages[128 + 56]) = (5, 7, 100);
    let fixed = memory(&[(0x10, &messages)]);
    let moved = |name, args: &[u64], ret| {
        transfer(&fixed.call(name, args, Some(ret)))
            .map(|moved| (moved.from, moved.to, moved.bytes))
    };
    assert_eq!(moved("sendfile", &[4, 3], 9), Some((Some(3), Some(4), 9)));
    assert_eq!(
        moved("recvmmsg", &[3, 0x10, 3], 2),
        Some((Some(3), None, 12))
    );
    assert_eq!(moved("read", &[3], -9), None);
}

fn file(path: &str) -> Option<Descriptor> {
    Some(Descriptor::File(File {
        path: path.into(),
        deleted: false,
        cut: false,
    }))
}

#[track_caller]
fn assert_json_has(call: &Call, part: &str) {
    let [.., json] = lines(call);
    assert!(json.contains(part), "no {part} in {json}");
}

fn files<'a>(call: &'a Call<'a>) -> Vec<Operand<'a>> {
    let mut found = Vec::new();
    operands(call, &mut |operand| found.push(operand));
    found
}

#[test]
fn json_describes_a_replaced_descriptor_as_it_is_afterwards() {
    let mut fixed = memory(&[]);
    fixed.closed = file("/old");
    assert_json_has(&fixed.call("dup2", &[3, 4], Some(4)), r#""fds":{}"#);
    fixed.descriptor = file("/new");
    let fds = r#""fds":{"3":"/new","4":"/new"}"#;
    assert_json_has(&fixed.call("dup2", &[3, 4], Some(4)), fds);
    assert_json_has(&fixed.call("dup3", &[3, 4], Some(-22)), r#""4":"/old""#);
}

#[test]
fn an_anonymous_mapping_has_no_file() {
    let mut fixed = memory(&[]);
    fixed.descriptor = file("/a");
    let map = |flags| fixed.call("mmap", &[0, 1, 1, flags, 3], Some(0x1000));
    assert_eq!(files(&map(0x2)), [Operand::Fd(3)]);
    assert_eq!(files(&map(0x22)), []);
    assert_json_has(&map(0x22), r#""fds":{}"#);
}

#[test]
fn json_addresses_are_strings_even_if_unused() {
    let fixed = memory(&[]);
    for (name, args, key) in [
        ("clone", &[17, 0, 0x10][..], "parent_tidptr"),
        ("clone", &[17, 0, 0, 0, 0x10], "tls"),
        ("futex", &[0, 1, 0, 0, 0x10], "uaddr2"),
        ("mremap", &[0, 0, 0, 0, 0x10], "new_addr"),
        ("io_uring_enter", &[3, 0, 0, 0, 0x10], "argp"),
        ("io_uring_enter", &[3, 0, 0, 0x48, 0x10], "argp"),
        ("syslog", &[10, 0x10], "buf"),
        ("ioctl", &[3, 0x7777, 0x10], "arg"),
    ] {
        assert_json_has(&fixed.call(name, args, None), &format!(r#""{key}":"0x10""#));
    }
}

#[test]
fn json_keeps_text_that_is_cut_inside_a_character() {
    let fixed = memory(&[(0x10, b"a\xc3")]);
    let write = |count| fixed.call("write", &[3, 0x10, count], None);
    assert_json_has(&write(3), r#"{"text":"a","cut":true}"#);
    assert_json_has(&write(2), r#"{"hex":"61c3"}"#);
}

#[test]
fn json_of_a_wait_status_has_booleans() {
    let fixed = memory(&[(0x10, &[9, 0, 0, 0])]);
    let call = fixed.call("wait4", &[7, 0x10], Some(7));
    assert_json_has(&call, r#""core_dumped":false"#);
}

#[test]
fn odd_numbers_read_as_in_strace() {
    let fixed = memory(&[]);
    let strace = |name, args| lines(&fixed.call(name, args, Some(0)))[1].clone();
    assert_eq!(strace("getgroups", &[0, 0x10]), "getgroups(0, []) = 0");
    assert_eq!(
        strace("setns", &[3, 1]),
        "setns(3, 0x1 /* CLONE_NEW??? */) = 0"
    );
    assert!(strace("readlinkat", &[CWD, 0, 0, u64::MAX]).contains(", 18446744073709551615)"));
}

#[test]
fn a_unix_socket_path_is_an_operand() {
    let fixed = memory(&[
        (0x10, b"\x01\0/s\0x"),
        (0x20, b"\x01\0\0abc"),
        (0x30, b"\x02\0abcd"),
    ]);
    let (dirfd, path) = (CWD as i32, &b"/s"[..]);
    for name in ["bind", "connect"] {
        let call = |address| fixed.call(name, &[3, address, 6], Some(0));
        assert_eq!(
            files(&call(0x10)),
            [Operand::Fd(3), Operand::Path { dirfd, path }]
        );
        assert_eq!(files(&call(0x20)), [Operand::Fd(3)]);
        assert_eq!(files(&call(0x30)), [Operand::Fd(3)]);
    }
}
