//! rtrace against strace on everyday programs, both watching the same run.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::support::{
    Line, Pattern, Tasks, align, exact_syscalls, fixture, program, rtrace_path, run, scratch,
    strace,
};

/// Gives the programs something to work on.
const SETUP: &str = r#"
mkdir -p tree/sub && seq 5000 >tree/numbers && cp /etc/passwd tree/sub && ln -s numbers tree/link
cp -r /usr/include/linux/netfilter tree
printf '#include <stdio.h>\nint main(void) { puts("hello"); }\n' >hello.c
cat >echo.py <<END
import asyncio
async def serve(reader, writer):
    writer.write(await reader.readline())
    writer.close()
async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    writer.write(b"hello\n")
    await reader.read()
    await asyncio.to_thread(print, "done")
    await (await asyncio.create_subprocess_exec("true")).wait()
asyncio.run(main())
END
"#;

const CORE_PROGRAMS: [&str; 5] = [
    "ls -lR tree",
    "tar czf tree.tgz tree",
    "gcc -O2 hello.c -o hello",
    "git init -q && git add tree && git status",
    "/usr/bin/python3 echo.py",
];

/// Chosen after the decoders were written.
const OTHER_PROGRAMS: [&str; 10] = [
    "find tree -name '*.h' -newer hello.c -exec wc -l {} +",
    "cp -a tree copy && rm -r copy",
    "sort -r --parallel=2 tree/numbers | uniq -c | tail -n 1",
    "grep -r include tree",
    "make hello",
    "perl -e 'opendir D, q(tree); print scalar localtime((stat qq(tree/$_))[9]) for readdir D; system q(true)'",
    "bash -c 'trap : USR1; kill -USR1 $$; (sleep 0.01 &); read -r line <hello.c; ulimit -a'",
    "xz -T2 -k tree/numbers",
    "df -h . && du -s tree && id",
    "timeout 600 dd if=tree/numbers of=out conv=fsync",
];

/// They only read, and so may see the machine's own network.
const NETWORK_PROGRAMS: &str = "ip address && ip route && ss -tanp";

/// It needs a network namespace of its own, since it asks DNS for what /etc/hosts lacks.
const NAME_LOOKUPS: &str = "ip link set lo up && getent hosts localhost && getent ahosts localhost";

/// For a network namespace of its own. It has sockets, a pair of links and a bridge, and one
/// request fails with a reason.
const OWN_NETWORK: &str = r#"set -e
    ip link set lo up
    ip link add left type veth peer name right
    ip link add span type bridge
    ip link set left master span up
    ip link set right up
    ip address add 10.1.0.1/24 dev right
    ip route add 10.2.0.0/16 mtu 1400 nexthop via 10.1.0.2 nexthop via 10.1.0.3
    ip route add 10.3.0.0/16 via 10.9.0.2 || true
    ip neigh add 10.1.0.2 lladdr 02:00:00:00:00:01 dev right
    ip link; ip address; ip route; ip -6 route; ip neigh; ip rule
    /usr/bin/python3 -S -c '
import os, socket
server = socket.create_server(("127.0.0.1", 8000))
held = socket.create_connection(("127.0.0.1", 8000)), socket.socketpair(), socket.socket(type=socket.SOCK_DGRAM)
held[2].bind(("127.0.0.1", 8001))
os.system("ss -tan sport = :8000; ss -tiem; ss -uan; ss -xa")'"#;

/// How the two tracers are run.
#[derive(Clone, Copy, Default)]
struct Setting<'a> {
    /// Both are put into a new network namespace with the command.
    own_network: bool,
    strsize: Option<&'a str>,
}

/// Stands for the line that one tracer lacks.
const NOTHING: &str = "(nothing)";

/// Every way in which the two may differ, as `docs/syscalls.md` lists them: a name, strace's line and ours.
const KNOWN_DIFFERENCES: [(&str, &str, &str); 2] = [
    (
        "a stop has no line",
        "--- stopped by SIG`[A-Z]+` ---",
        NOTHING,
    ),
    (
        "the resumed call is not named",
        "restart_syscall(<... resuming interrupted `\\w+` ...>) = `*`",
        "restart_syscall() = `*`",
    ),
];

/// Shows each of the known differences.
const STOPPED_SLEEP: &str = r#"sleep 1000 & pid=$!
    await() { until grep -q "$1" /proc/$pid/$2; do :; done; }
    await "^$SLEEP " syscall; await ') S' stat; kill -STOP $pid
    until grep -qs 'stopped by' "$TRACES/strace.$pid"; do :; done
    kill -CONT $pid; await "^$RESTART " syscall; await ') S' stat; kill $pid; wait"#;

fn is_stop(line: &Line) -> bool {
    line.text.starts_with("--- stopped by")
}

fn known_difference([theirs, ours]: [&str; 2]) -> Option<&'static str> {
    let result = |line: &str| {
        line.rsplit_once(") = ")
            .map(|(_, result)| result.to_owned())
    };
    let known = KNOWN_DIFFERENCES.iter().find(|(_, of_strace, of_rtrace)| {
        Pattern::new(of_strace).matches(theirs) && Pattern::new(of_rtrace).matches(ours)
    });
    known
        .filter(|_| result(theirs) == result(ours))
        .map(|known| known.0)
}

#[derive(Default)]
struct Agreement {
    known: BTreeSet<&'static str>,
    identical: usize,
    total: usize,
    /// By syscall: how many of its lines differ in an unknown way, and the first few of those.
    differences: BTreeMap<String, (usize, String)>,
}

impl Agreement {
    fn of(commands: &[&str]) -> Option<Self> {
        Self::under(Setting::default(), commands)
    }

    fn under(setting: Setting, commands: &[&str]) -> Option<Self> {
        let strsize = setting.strsize.unwrap_or("32");
        let strace = strace()?;
        let mut agreement = Self::default();
        for command in commands {
            let (work, traces) = (scratch(), scratch());
            run(Command::new("sh").args(["-ec", SETUP]).current_dir(&work)).success();
            let [ours, theirs] = ["rtrace", "strace"].map(|name| traces.path().join(name));
            let mut both = Command::new("unshare");
            both.args(setting.own_network.then_some("--net"))
                .arg(rtrace_path())
                .args(["--strsize", strsize, "--format", "strace", "-o"])
                .arg(&ours)
                .arg(&strace)
                .args(["-s", strsize, "-ff", "-o"])
                .arg(&theirs);
            run(both
                .args(["sh", "-c", command])
                .current_dir(&work)
                .env("SLEEP", libc::SYS_clock_nanosleep.to_string())
                .env("RESTART", libc::SYS_restart_syscall.to_string())
                .env("TRACES", traces.path()))
            .success();

            let before = (agreement.identical, agreement.total);
            let ours = Tasks::from_rtrace(&std::fs::read_to_string(ours).unwrap());
            for (id, lines) in Tasks::from_strace(&theirs).0 {
                agreement.add(&lines, ours.0.get(&id).map_or(&[], Vec::as_slice));
            }
            println!(
                "{:6} of {:6}  {command}",
                agreement.identical - before.0,
                agreement.total - before.1
            );
        }
        agreement.print();
        Some(agreement)
    }

    fn add(&mut self, theirs: &[Line], mut ours: &[Line]) {
        // Before its exec the first task is strace's own code, which strace does not show.
        if theirs
            .first()
            .is_some_and(|line| line.text.contains(r#"["sh", "-c", "#))
        {
            ours = &ours[ours
                .iter()
                .position(|line| line.name() == "execve")
                .unwrap_or(0)..];
        }
        for (theirs, ours) in align(theirs, ours, |a, b| {
            a.name() == b.name() && is_stop(a) == is_stop(b)
        }) {
            let texts = [theirs, ours].map(|line| line.map_or(NOTHING, |line| &line.text));
            // A line that only rtrace printed counts against it too.
            self.total += 1;
            if texts[0] == texts[1] {
                self.identical += 1;
                continue;
            }
            if let Some(name) = known_difference(texts) {
                self.known.insert(name);
                continue;
            }
            let name = theirs.or(ours).unwrap().name().to_owned();
            let (count, examples) = self.differences.entry(name).or_default();
            *count += 1;
            if *count <= 3 {
                *examples += &format!("  strace {}\n  rtrace {}\n", texts[0], texts[1]);
            }
        }
    }

    #[track_caller]
    fn assert_only_known_differences(&self) {
        assert!(
            self.total > 0 && self.differences.is_empty(),
            "the traces differ"
        );
    }

    fn percent(&self) -> f64 {
        100.0 * self.identical as f64 / self.total as f64
    }

    fn print(&self) {
        let exact = exact_syscalls();
        for (name, (count, examples)) in &self.differences {
            let promise = if exact.contains(name) {
                " (listed as exact)"
            } else {
                ""
            };
            print!("{name}{promise}: {count} differ\n{examples}");
        }
        self.known
            .iter()
            .for_each(|name| println!("known difference: {name}"));
        println!(
            "{:.2}% of {} lines are identical",
            self.percent(),
            self.total
        );
    }
}

#[test]
fn core_programs_agree_on_every_line() {
    if let Some(agreement) = Agreement::of(&CORE_PROGRAMS) {
        agreement.assert_only_known_differences();
    }
}

#[test]
fn other_programs_agree_on_every_line() {
    if let Some(agreement) = Agreement::of(&OTHER_PROGRAMS) {
        agreement.assert_only_known_differences();
    }
}

#[test]
fn network_programs_agree_on_every_line() {
    if let Some(agreement) = program("ss").and_then(|_| Agreement::of(&[NETWORK_PROGRAMS])) {
        agreement.assert_only_known_differences();
    }
}

#[test]
fn name_lookups_agree_on_every_line() {
    let setting = Setting {
        own_network: true,
        strsize: None,
    };
    if let Some(agreement) = program("ip").and_then(|_| Agreement::under(setting, &[NAME_LOOKUPS]))
    {
        agreement.assert_only_known_differences();
    }
}

/// A link has more attributes than the default size shows.
const WHOLE_LISTS: Setting = Setting {
    own_network: true,
    strsize: Some("256"),
};

#[test]
fn changes_to_a_network_agree_on_every_line() {
    if let Some(agreement) =
        program("ip").and_then(|_| Agreement::under(WHOLE_LISTS, &[OWN_NETWORK]))
    {
        agreement.assert_only_known_differences();
    }
}

#[test]
fn every_netlink_attribute_agrees() {
    let program = fixture("netlink_messages");
    if let Some(agreement) = Agreement::under(WHOLE_LISTS, &[program.to_str().unwrap()]) {
        agreement.assert_only_known_differences();
    }
}

#[test]
fn structs_of_bpf_io_uring_and_rare_sockets_agree() {
    let program = fixture("rare_structs");
    if let Some(agreement) = Agreement::under(WHOLE_LISTS, &[program.to_str().unwrap()]) {
        agreement.assert_only_known_differences();
    }
}

/// A difference that has been mended must leave the list.
#[test]
fn each_known_difference_still_occurs() {
    if let Some(agreement) = Agreement::of(&[STOPPED_SLEEP]) {
        agreement.assert_only_known_differences();
        assert_eq!(agreement.known.len(), KNOWN_DIFFERENCES.len());
    }
}

#[test]
#[ignore = "a tool: scripts/compare"]
fn given_commands() {
    let Ok(commands) = std::env::var("RTRACE_COMMANDS") else {
        return;
    };
    let strsize = std::env::var("RTRACE_STRSIZE").ok();
    let setting = Setting {
        own_network: std::env::var_os("RTRACE_OWN_NETWORK").is_some(),
        strsize: strsize.as_deref(),
    };
    let Some(agreement) = Agreement::under(setting, &Vec::from_iter(commands.lines())) else {
        return;
    };
    agreement.assert_only_known_differences();
}
