//! The decoders agree with the kernel's headers on the sizes and offsets of structs, under every ABI.
//! The structs are in `layouts.c`. It needs clang, and the headers that gen/README.md names.

use std::collections::BTreeMap;
use std::process::Command;

use bytemuck::{Pod, Zeroable};
use rtrace_beauty::abi::{Abi, Call};
use rtrace_beauty::plan::{Op, Options, Step, compile};
use rtrace_beauty::{
    Captured, Descriptor, Dialect, Exec, Layouts, Snapshot, Style, Syscall, When, syscalls,
    write_call,
};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/layouts.c");
const HERE: u64 = 0x10000;

/// What the macro `CASE` puts before its struct.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    marker: [u8; 8],
    names: [u8; 56],
    initializer: [u8; 704],
    line: u64,
    size: u64,
    ret: i64,
    args: [u64; 9],
}

struct Case {
    head: Head,
    value: Vec<u8>,
}

impl Snapshot for Case {
    fn memory(&self, _: When, address: u64) -> Option<Captured<'_>> {
        let (bytes, cut) = (&self.value, false);
        (address == HERE).then_some(Captured { bytes, cut })
    }

    fn descriptor(&self, _: When, _: i32) -> Option<&Descriptor> {
        None
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        None
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}

fn text(array: &[u8]) -> &str {
    str::from_utf8(array).unwrap().trim_end_matches('\0')
}

fn named(abi: Abi, name: &str) -> Option<&'static Syscall> {
    syscalls(abi).find(|syscall| syscall.name() == name)
}

fn cases(abi: Abi) -> Vec<Case> {
    let target = match abi {
        Abi::I386 => "i686-linux-gnu".to_owned(),
        Abi::Arm => "arm-linux-gnueabihf".to_owned(),
        _ => format!("{}-linux-gnu", abi.name()),
    };
    let output = Command::new("clang")
        .args(["-w", "-c", "-o", "-", SOURCE, "-nostdlibinc", "-target"])
        .args([&target, "-idirafter", &format!("/usr/{target}/include")])
        .output()
        .expect("cannot run clang");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let starts = (0..output.stdout.len()).map(|start| &output.stdout[start..]);
    let case = |bytes: &[u8]| {
        let (head, rest) = bytes.split_at(size_of::<Head>());
        let head: Head = bytemuck::pod_read_unaligned(head);
        let value = rest[..head.size as usize].to_vec();
        Case { head, value }
    };
    let marked = starts.filter(|bytes| bytes.starts_with(b"<case>"));
    marked.map(case).collect()
}

impl Case {
    /// The JSON of the argument that points to the struct, when that pointer is `pointer`.
    fn decode(&self, abi: Abi, pointer: u64) -> String {
        let mut names = text(&self.head.names).split(' ');
        let syscall = names.find_map(|name| named(abi, name)).unwrap();
        let json = |pointer| {
            let argument = |index| match self.head.args[index] {
                HERE => pointer,
                other => other,
            };
            let call = Call {
                abi,
                nr: syscall.nr() as i32,
                args: std::array::from_fn(argument),
                ret: Some(self.head.ret),
                snapshot: self,
            };
            let style = Style {
                dialect: Dialect::Json,
                ..Style::default()
            };
            let mut out = b"{".to_vec();
            write_call(&call, &style, &mut out);
            out.push(b'}');
            serde_json::from_slice::<serde_json::Value>(&out).unwrap()["args"].take()
        };
        // The ABIs name their arguments differently, so it is found by an address that shows as such.
        let unreadable = json(0xbad0);
        let mut arguments = unreadable.as_object().unwrap().iter();
        let (name, _) = arguments.find(|(_, value)| *value == "0xbad0").unwrap();
        json(pointer)[name].to_string()
    }

    /// `"name":11` for each `.name = 11`.
    fn numbered_members(&self) -> impl Iterator<Item = String> {
        let parts = text(&self.head.initializer).split([',', '{', '}']);
        parts.filter_map(|part| {
            let (name, value) = part.trim().strip_prefix('.')?.split_once(" = ")?;
            let number: i64 = value.parse().ok().filter(|_| !value.starts_with('0'))?;
            Some(format!("\"{name}\":{number}"))
        })
    }
}

#[test]
fn structs_are_decoded_as_the_headers_lay_them_out() {
    let (mut first_seen, mut faults) = (BTreeMap::new(), String::new());
    for &abi in Abi::ALL {
        let cases = cases(abi);
        assert!(cases.len() > 50);
        for case in cases {
            let json = case.decode(abi, HERE);
            let place = format!("layouts.c:{} on {}: {json}", case.head.line, abi.name());
            let first = first_seen.entry(case.head.line).or_insert(json.clone());
            let is_shown = |member: &String| {
                [',', '}']
                    .iter()
                    .any(|end| json.contains(&format!("{member}{end}")))
            };
            if json == "\"0x10000\"" {
                faults += &format!("{place} is not decoded\n");
            } else if let Some(member) = case.numbered_members().find(|member| !is_shown(member)) {
                faults += &format!("{place} lacks {member}\n");
            } else if json != *first {
                faults += &format!("{place} is not {first}\n");
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn only_arm64_follows_a_tagged_pointer() {
    let tagged = 0x5a << 56 | HERE;
    for case in cases(Abi::Aarch64) {
        let [plain, tagged] = [HERE, tagged].map(|pointer| case.decode(Abi::Aarch64, pointer));
        assert_eq!(plain, tagged);
    }
    let first = &cases(Abi::X86_64)[0];
    assert_eq!(first.decode(Abi::X86_64, tagged), "\"0x5a00000000010000\"");
}

/// A struct whose layout is not stated for an ABI is not captured there, so its plan is shorter.
#[test]
fn arm_captures_whatever_x86_does() {
    /// These have requests or structs that only x86 has.
    const ONLY_ON_X86: [&str; 3] = ["clone", "clone3", "ptrace"];
    let captures = |syscall| {
        let mut steps = vec![Step::default()];
        let options = Options {
            strsize: 32,
            memory: true,
            ..Options::default()
        };
        compile(syscall, &options, &Layouts::default(), &mut steps);
        steps
            .iter()
            .filter(|step| step.op == Op::Bytes as u8)
            .count()
    };
    let mut lacking = Vec::new();
    for (x86, arm) in [(Abi::X86_64, Abi::Aarch64), (Abi::I386, Abi::Arm)] {
        for theirs in syscalls(x86).filter(|syscall| !ONLY_ON_X86.contains(&syscall.name())) {
            if named(arm, theirs.name()).is_some_and(|ours| captures(ours) < captures(theirs)) {
                lacking.push((arm, theirs.name()));
            }
        }
    }
    assert_eq!(lacking, [], "a struct lacks `layouts!`");
}

#[test]
fn mincore_has_a_byte_for_each_page_of_the_machine() {
    let (head, value) = (Head::zeroed(), vec![1; 32]);
    let call = Call {
        abi: Abi::Aarch64,
        nr: named(Abi::Aarch64, "mincore").unwrap().nr() as i32,
        args: [0, 128 << 10, HERE, 0, 0, 0],
        ret: Some(0),
        snapshot: &Case { head, value },
    };
    let recorded = Layouts::default().with_page_size(64 << 10).to_bytes();
    let style = Style {
        layouts: Layouts::from_bytes(&recorded).unwrap(),
        ..Style::default()
    };
    let mut out = Vec::new();
    write_call(&call, &style, &mut out);
    assert_eq!(text(&out), "mincore(len: 131072, vec: [1, 1])");
}
