use super::*;
use crate::Style;

const DESCRIPTION: &str = "name: sample
ID: 7
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:char comm[TASK_COMM_LEN];\toffset:8;\tsize:4;\tsigned:1;
\tfield:pid_t pid;\toffset:12;\tsize:4;\tsigned:1;
\tfield:unsigned long site;\toffset:16;\tsize:8;\tsigned:0;
\tfield:short error;\toffset:24;\tsize:2;\tsigned:1;
\tfield:bool is_on;\toffset:26;\tsize:1;\tsigned:0;
\tfield:u8 zero;\toffset:27;\tsize:1;\tsigned:0;
\tfield:__u8 saddr[4];\toffset:28;\tsize:4;\tsigned:0;
\tfield:__u8 peer[sizeof(struct sockaddr_in)];\toffset:32;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:40;\tsize:4;\tsigned:0;
\tfield:__rel_loc u16[] sizes;\toffset:44;\tsize:4;\tsigned:0;

print fmt: \"100%% %.*s, \\\"%s\\\" %pS %pI4 %pISpc\", 4, REC->comm, \
__print_symbolic(REC->error, { 1, \"a,(\" }), (void *)REC->site, REC->saddr, REC->peer
";

const DATA: &[u8] = b"????????sh\0x\x09\0\0\0\x10\x20\0\0\0\0\0\xff\xfe\xff\x01\0\
\x7f\0\0\x01\x02\0\0\x50\x0a\0\0\x02\x30\0\x04\0\x04\0\x04\0/a\n\0\x01\0\0\x01";

fn written(tracepoint: &Tracepoint, data: &[u8], dialect: Dialect) -> String {
    let mut task_names = [[0; 16]; NAMED_TASKS];
    task_names[0][..3].copy_from_slice(b"cat");
    let hit = Hit {
        tracepoint,
        data,
        task_names: &task_names,
    };
    let (style, mut out) = (Style::default(), Vec::new());
    hit.write(&Style { dialect, ..style }, &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn each_kind_of_field_is_decoded() {
    let tracepoint = Tracepoint::parse("test:sample", DESCRIPTION).unwrap();
    assert_eq!(
        written(&tracepoint, DATA, Dialect::Perf),
        r#"test:sample(comm: "sh", pid: 9 (cat), site: 0xff00000000002010, error: -2, is_on: 1, saddr: 127.0.0.1, peer: 10.0.0.2:80, path: "/a\n", sizes: [1, 256])"#
    );
    assert_eq!(
        written(&tracepoint, DATA, Dialect::Json),
        r#""name":"test:sample","args":{"comm":"sh","pid":9,"site":"0xff00000000002010","error":-2,"is_on":true,"zero":0,"saddr":"127.0.0.1","peer":"10.0.0.2:80","path":"/a\n","sizes":[1,256]},"pids":{"9":"cat"}"#
    );
    assert_eq!(
        (tracepoint.fixed_size(), tracepoint.last_locator()),
        (48, Some((44, 48)))
    );
}

#[test]
fn a_short_entry_is_marked_as_cut() {
    let tracepoint = Tracepoint::parse("test:sample", DESCRIPTION).unwrap();
    assert_eq!(
        written(&tracepoint, &DATA[..14], Dialect::Perf),
        r#"test:sample(comm: "sh", ...)"#
    );
}

#[test]
fn no_damaged_description_panics_or_brings_control_characters() {
    assert!(Tracepoint::parse("test:\"", DESCRIPTION).is_none());
    for place in 0..DESCRIPTION.len() {
        for damage in [
            "", "0", "9", "65535", "\x1b", "é", "[", "]", "%", "*", " ", ";",
        ] {
            let text = [&DESCRIPTION[..place], damage, &DESCRIPTION[place + 1..]].concat();
            if let Some(tracepoint) = Tracepoint::parse("test:sample", &text) {
                let line = written(&tracepoint, DATA, Dialect::Perf);
                assert!(!line.contains(char::is_control), "{line:?}");
            }
        }
    }
}
