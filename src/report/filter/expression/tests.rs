//! The parser against a model, and comparisons against calls whose every value is known.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rtrace_beauty::abi::Call;
use rtrace_beauty::descriptor::File;
use rtrace_beauty::{Captured, Descriptor, Exec, Snapshot, When, syscalls};

use super::syntax::{MAX_BYTES, MAX_DEPTH};
use super::*;
use crate::report::content;
use crate::select::Selection;

const ADDRESS: u64 = 0x1000;

/// It has these bytes at [`ADDRESS`], and a file as descriptor 3.
struct Memory(Vec<u8>, Descriptor);

impl Snapshot for Memory {
    fn memory(&self, _: When, address: u64) -> Option<Captured<'_>> {
        let (bytes, cut) = (&self.0, false);
        (address == ADDRESS).then_some(Captured { bytes, cut })
    }

    fn descriptor(&self, _: When, fd: i32) -> Option<&Descriptor> {
        (fd == 3).then_some(&self.1)
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        Some(b"init")
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}

fn matcher(selected: &str, text: &str) -> Result<Matcher> {
    let options = Options {
        selection: Selection::parse(&[selected.into()])?,
        ..Options::default()
    };
    let info = StreamInfo {
        content: content(&options),
        machine: Some(Abi::X86_64),
        clock_offset: 0,
        layouts: Layouts::default(),
    };
    let expression = Expression::parse(&[text.into()])?.unwrap();
    Matcher::new(&expression, &options, &info)
}

struct Case<'a> {
    name: &'a str,
    args: &'a [u64],
    memory: &'a [u8],
    ret: i64,
}

impl Case<'_> {
    fn passes(&self, matcher: &Matcher) -> bool {
        let file = File {
            path: b"/var/log/a.log".into(),
            ..File::default()
        };
        let mut all = syscalls(Abi::X86_64);
        matcher.matches_call(&CallEvent {
            stamp: Stamp {
                pid: 7,
                tid: 8,
                comm: b"git",
                time: 30,
            },
            entry_time: Some(10),
            known_time: 20,
            call: Call {
                abi: Abi::X86_64,
                nr: all.find(|it| it.name() == self.name).unwrap().nr() as i32,
                args: std::array::from_fn(|index| *self.args.get(index).unwrap_or(&0)),
                ret: Some(self.ret),
                snapshot: &Memory(self.memory.into(), Descriptor::File(file)),
            },
            in_progress: false,
            is_injected: false,
            is_delayed: false,
            frames: None,
            why: None,
            wakeup: None,
            operation: None,
        })
    }

    /// The expressions are parted by semicolons.
    #[track_caller]
    fn check(&self, selected: &str, holding: &str, failing: &str) {
        for (list, expected) in [(holding, true), (failing, false)] {
            for text in list.split(';') {
                let matcher = matcher(selected, text).unwrap();
                assert_eq!(self.passes(&matcher), expected, "{text}");
            }
        }
    }
}

const WRITE: Case = Case {
    name: "write",
    args: &[3, ADDRESS, 5],
    memory: b"a\n\xff\"z",
    ret: 5,
};

#[test]
fn numbers_text_and_descriptors() {
    WRITE.check(
        "all",
        r#"fd == 3 && count > 4; FD=3; args.count <= 0x5; count & 04; fd == 2|3; count >= 5; ret == 5;
           comm == "git"; comm == git; comm == “git”; comm ~ g?t; name == WRITE; type == syscall;
           pid == 7 and tid == 8; common_pid == 8; duration_ns < 21; injected == false;
           buf == "a\n\xff\"z"; buf ~ "a*z"; fd ~ "*.log"; fds.3 == /var/log/a.log; fds ~ '/var/*';
           !(filename == x); not errno == ENOENT; fd == 1 && fd == 2 || fd == 3"#,
        r#"fd != 3; count > 5; count < 5; count & 2; ret < 0; comm == "Git"; comm ~ "i*"; buf == a;
           filename != x; errno != ENOENT; via == async; fd == 1 && (fd == 2 || fd == 3); fd.x == 3"#,
    );
}

#[test]
fn flags_and_errors() {
    let flags = libc::O_WRONLY | libc::O_CREAT;
    let case = Case {
        name: "openat",
        args: &[-100i64 as u64, ADDRESS, flags as u64, 0o644],
        memory: b"/etc/a.conf\0",
        ret: -11,
    };
    case.check(
        "openat",
        r#"filename ~ "*.conf"; flags & O_CREAT; flags & creat; flags & 0x40; flags & (O_EXCL|O_CREAT);
           flags == O_WRONLY|O_CREAT; flags == 0x41; flags > 64; flags != O_CREAT; mode == 0644;
           mode & 0200; dfd == AT_FDCWD; dfd == CWD; dfd == -100; ret < 0; ret == -1;
           errno == EAGAIN; errno == 11; errno == -ewouldblock; errno == ENOENT|EAGAIN"#,
        // MAP_32BIT has the number of O_CREAT.
        r#"flags & O_EXCL; flags & O_RDONLY; flags & MAP_32BIT; flags == O_CREAT; flags == 0x40;
           flags == O_WRONLY|O_CREAT|O_EXCL; mode == 644; mode & 0100; errno == ENOENT"#,
    );
}

#[test]
fn fields_lists_and_sets() {
    let connect = Case {
        name: "connect",
        args: &[4, ADDRESS, 16],
        memory: b"\x02\0\x01\xbb\x7f\0\0\x01\0\0\0\0\0\0\0\0",
        ret: 0,
    };
    connect.check(
        "connect",
        r#"uservaddr.port == 443; .args.uservaddr.addr == 127.0.0.1; uservaddr.addr ~ "127.*";
           uservaddr.family == AF_INET; uservaddr.family == INET; uservaddr.family == 2"#,
        "uservaddr.port == 80; uservaddr.path != x; uservaddr.family == LOCAL; uservaddr.family == SOCK_DGRAM",
    );
    let poll = Case {
        name: "poll",
        args: &[ADDRESS, 2, 0],
        memory: b"\x05\0\0\0\x01\0\0\0\x06\0\0\0\x04\0\0\0",
        ret: 0,
    };
    poll.check(
        "poll",
        "ufds.fd == 6; ufds[0].fd == 5; ufds.1.events & POLLOUT; ufds.fd != 7",
        "ufds[0].fd == 6; ufds[2].fd > 0; ufds.0.events & POLLOUT; ufds.fd != 6",
    );
    let all_but_sigint = Case {
        name: "rt_sigprocmask",
        args: &[0, ADDRESS, 0, 8],
        memory: &(!2u64).to_le_bytes(),
        ret: 0,
    };
    all_but_sigint.check(
        "rt_sigprocmask",
        "nset & SIGTERM; nset.not == SIGINT; oset == NULL; oset == '0x0'; how == SIG_BLOCK",
        "nset & SIGINT; oset != NULL",
    );
}

#[test]
fn a_name_means_an_argument_only_if_every_selected_event_has_it() {
    let kill = Case {
        name: "kill",
        args: &[1, 9],
        memory: &[],
        ret: 0,
    };
    kill.check(
        "kill,tgkill",
        "pid == 1; pid == init; .pid == 7; sig == SIGKILL; sig == KILL; sig == 9; pids.1 == init",
        "pid == 7; sig == SIGTERM",
    );
    kill.check("kill,read", "pid == 7; args.pid == 1", "pid == 1");
}

#[test]
fn each_mistake_is_named() {
    let deep = format!("{}fd == 1", "!".repeat(MAX_DEPTH + 1));
    let long = "fd == 1 ||".repeat(MAX_BYTES);
    for (text, words) in [
        (" \n", "is empty"),
        ("fd", "after 'fd' at the end"),
        ("fd ==", "expected a value at the end"),
        ("3 == fd", "the name of a member at `3 == fd`"),
        ("fd == 3 count > 1", "&& or || at `count > 1`"),
        ("fd == 3 & count > 1", "&& or || at `& count"),
        ("(fd == 3", "or ) at the end"),
        ("count > 4k", "a whole number"),
        ("count == 1.5", "1.5 is no whole number"),
        ("count == 18446744073709551616", "no whole number"),
        ("buf == \"a", "lacks its \""),
        ("buf ~ \"[a\"", "bad pattern"),
        (
            "cuont > 1",
            "no selected event has 'cuont'; did you mean 'count'?",
        ),
        ("filename == a", "the arguments are buf, count, fd"),
        (".fd == 3", "no selected event has 'fd'"),
        ("args.comm == a", "no selected event has 'comm'"),
        ("count & O_CRAET", "no constant is called 'O_CRAET'"),
        ("errno == ENOPE", "not an errno"),
        ("ret == -2", "compare errno"),
        ("ret == -ENOENT", "compare errno"),
        (&deep, "more than 32 deep"),
        (&long, "longer than 16384 bytes"),
    ] {
        let error = matcher("read", text).err().expect(text);
        assert!(
            error.is::<BadFilter>() && error.to_string().contains(words),
            "{error}"
        );
    }
    // Only a request of io_uring has this argument.
    assert!(matcher("read", "pos == 0").is_ok());
    let widest = "fd==1||".repeat(MAX_BYTES / 7 - 1) + "fd==3";
    assert!(WRITE.passes(&matcher("write", &widest).unwrap()));
}

/// The text of an expression, how tightly it binds, and whether it holds for [`WRITE`].
type Model = (String, u8, bool);

fn models() -> impl Strategy<Value = Model> {
    let comparison = (0..7usize, -2..9i64, "[ \t\n]{0,2}").prop_map(|(operator, n, gap)| {
        let (operator, holds) = [
            ("==", 5 == n),
            ("!=", 5 != n),
            ("<", 5 < n),
            ("<=", 5 <= n),
            (">", 5 > n),
            (">=", 5 >= n),
            ("&", 5 & n != 0),
        ][operator];
        (format!("{gap}count{gap}{operator}{gap}{n}"), 2, holds)
    });
    let at_least = |(text, own, _): &Model, level| match *own < level {
        true => format!("({text})"),
        false => text.clone(),
    };
    comparison.prop_recursive(6, 40, 2, move |inner| {
        let pair = (inner.clone(), inner.clone());
        let join = move |a: &Model, b: &Model, operator: &str, level| {
            [at_least(a, level), at_least(b, level)].join(operator)
        };
        prop_oneof![
            inner.prop_map(move |a| (format!("!{}", at_least(&a, 2)), 2, !a.2)),
            pair.clone()
                .prop_map(move |(a, b)| (join(&a, &b, "&&", 1), 1, a.2 && b.2)),
            pair.prop_map(move |(a, b)| (join(&a, &b, "||", 0), 0, a.2 || b.2)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(18),
        failure_persistence: None,
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn an_expression_means_what_it_would_in_c((text, _, holds) in models()) {
        prop_assert_eq!(WRITE.passes(&matcher("write", &text).unwrap()), holds, "{}", text);
    }

    #[test]
    fn any_text_is_an_expression_or_an_error_of_one_line(
        start in "(|!|\\()(fd|buf|ret|errno|args|\\.|fds\\.3) ?(==|&|~|<|)",
        rest in r#"([-()|&!="'“”\\{}\[\]*,.é \n]|\\x|0x|[0-9]|fd|O_CREAT|\PC){0,12}"#,
    ) {
        match matcher("write", &(start + &rest)) {
            Ok(matcher) => _ = WRITE.passes(&matcher),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{}", error),
        }
    }
}
