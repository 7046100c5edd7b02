//! Real programs, whose own accounts rtrace has to agree with.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{json_lines, program, trace};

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
        "--output-format=json --ioengine=io_uring --rw=randrw --bs=4k --size=1m --iodepth=16";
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
fn curl_node_and_asyncio_show_a_refused_and_an_accepted_connect() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let open = listener.local_addr().unwrap().port();
    // Nothing listens on the port of a connection's own end.
    let connection = std::net::TcpStream::connect(("127.0.0.1", open)).unwrap();
    let closed = connection.local_addr().unwrap().port();
    let clients = [
        r#"curl -q --noproxy '*' -sm 0.2 "http://127.0.0.1:$0/""#,
        r#"node -e "net.connect($0, '127.0.0.1', process.exit).on('error', () => {})""#,
        r#"python3 -c "import asyncio; asyncio.run(asyncio.open_connection('127.0.0.1', $0))""#,
    ];
    for client in clients {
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
