//! Real programs, whose own accounts rtrace has to agree with.

use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, getsockname, socket};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{cannot_run, compile, json_lines, program, repository, trace, unpadded};

/// fio's options for each of its ways to use io_uring.
const FIO_MODES: [&str; 8] = [
    "",
    "--nonvectored=0",
    "--fixedbufs",
    "--registerfiles",
    "--sqthread_poll=1",
    "--force_async=1",
    "--iodepth_batch=8 --iodepth_batch_complete_max=8",
    "--fixedbufs --registerfiles --sqthread_poll=1",
];

#[test]
fn fio_counts_the_same_operations_and_bytes() {
    let Some(fio) = program("fio") else { return };
    let mut command = vec![fio.display().to_string()];
    let shared =
        "--output-format=json --ioengine=io_uring --rw=randrw --bs=4k --size=256k --iodepth=16";
    command.extend(shared.split(' ').map(String::from));
    for (number, mode) in FIO_MODES.iter().enumerate() {
        command.extend([format!("--name=job{number}"), "--stonewall".into()]);
        command.extend(mode.split_whitespace().map(String::from));
    }
    let trace = trace(&["--json", "-e", "read*,write*"], &command);
    let report: Value = serde_json::from_str(&trace.outcome.stdout).unwrap();
    let lines = json_lines(&trace.text);
    assert_eq!(report["jobs"].as_array().unwrap().len(), FIO_MODES.len());
    for (number, mode) in FIO_MODES.iter().enumerate() {
        for direction in ["read", "write"] {
            let operations = lines.iter().filter(|line| {
                line["type"] == "operation"
                    && line["name"].as_str().unwrap().starts_with(direction)
                    && line["fds"].to_string().contains(&format!("/job{number}."))
            });
            let bytes: u64 = operations
                .clone()
                .map(|it| it["ret"].as_u64().unwrap())
                .sum();
            let theirs = &report["jobs"][number][direction];
            assert!(bytes > 0);
            assert_eq!(
                json!([operations.count(), bytes]),
                json!([theirs["total_ios"], theirs["io_bytes"]]),
                "{direction} with {mode:?}"
            );
        }
    }
}

#[test]
fn a_liburing_echo_server_reads_like_its_blocking_twin() {
    if !Path::new("/usr/include/liburing.h").exists() {
        return cannot_run("liburing's headers are not installed");
    }
    let source = repository().join("tests/fixtures/echo_server.c");
    let server = compile(&source, &["-O1", "-Wall", "-Werror", "-luring"]);
    let varying = Regex::new(r"^.*?echo_server/\d+ |port: \d+, ").unwrap();
    let [blocking, uring] = ["blocking", "uring"].map(|kind| {
        let flags = ["--no-inherit", "-e", "accept4,recv*,send*,shutdown,close"];
        let text = trace(&flags, &[server.to_str().unwrap(), kind]).text;
        let lines = text.lines().skip_while(|line| !line.contains("accept4("));
        let calls = lines.filter(|line| line.contains(" = "));
        Vec::from_iter(calls.map(|line| varying.replace_all(&unpadded(line), "").into_owned()))
    });
    assert_eq!(blocking.len(), 8, "{blocking:#?}");
    assert_eq!(
        blocking[1],
        r#"recvfrom(fd: 5, ubuf: "hello", size: 64) = 5"#
    );
    let expected = blocking.iter().map(|line| format!("[io_uring] {line}"));
    assert_eq!(uring, Vec::from_iter(expected));
}

#[test]
fn curl_node_and_asyncio_show_a_refused_and_an_accepted_connect() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let open = listener.local_addr().unwrap().port();
    // This socket keeps its port from all others, and does not listen.
    let (family, kind) = (AddressFamily::Inet, SockType::Stream);
    let deaf = socket(family, kind, SockFlag::SOCK_CLOEXEC, None).unwrap();
    bind(deaf.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
    let closed = getsockname::<SockaddrIn>(deaf.as_raw_fd()).unwrap().port();
    let clients = [
        r#"curl -q --noproxy '*' -s "http://127.0.0.1:$0/""#,
        r#"node -e "net.connect($0, '127.0.0.1', process.exit).on('error', () => {})""#,
        r#"python3 -c "import asyncio; asyncio.run(asyncio.open_connection('127.0.0.1', $0))""#,
    ];
    std::thread::spawn(move || listener.incoming().take(clients.len()).for_each(drop));
    for client in clients {
        if program(client.split(' ').next().unwrap()).is_none() {
            continue;
        }
        for (port, errno) in [(open, Value::Null), (closed, "ECONNREFUSED".into())] {
            let command = ["sh", "-c", &format!("{client}; exit 0"), &port.to_string()];
            let mut lines = json_lines(&trace(&["--json", "-e", "connect"], &command).text);
            lines.retain(|line| line["via"] == "async");
            let outcomes = lines
                .iter()
                .map(|it| (&it["args"]["uservaddr"]["port"], &it["errno"]));
            assert_eq!(
                json!(Vec::from_iter(outcomes)),
                json!([[port, errno]]),
                "{client}"
            );
        }
    }
}
