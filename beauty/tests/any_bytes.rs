//! Whatever a target passes, every decoder gives printable text and valid JSON.

use std::cell::RefCell;

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};
use rtrace_beauty::abi::{Abi, Call};
use rtrace_beauty::descriptor::{Endpoints, File, Socket};
use rtrace_beauty::plan::{Op, Options, Step, compile};
use rtrace_beauty::*;
use rtrace_beauty::{Constants, Hex, SpelledStyle, Spelling};

/// Has random bytes, of a random length, at most addresses.
struct Noise {
    random: RefCell<TestRng>,
    pool: Vec<u8>,
    descriptors: Vec<Descriptor>,
    exec: Exec,
}

impl Noise {
    fn new() -> Noise {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        // Decoders go deep only on plausible numbers, so the pool's stretches differ in density.
        let mut word = |index: usize| match (index / 64 % 4, random.random_range(0..8)) {
            (0, _) | (_, 0) => random.next_u32(),
            (_, 1) => u32::MAX,
            (1, _) => random.random_range(0..48) | random.random_range(0..20) << 16,
            _ if index % 2 == 1 && index / 64 % 4 == 2 => 0,
            _ => random.random_range(0..8) << random.random_range(0..4),
        };
        let pool: Vec<u8> = (0..1 << 16)
            .flat_map(|index| word(index).to_le_bytes())
            .collect();
        let name = || pool[..40].to_vec();
        let socket = |endpoints| {
            Descriptor::Socket(Socket {
                inode: 1,
                family: 16,
                kind: 2,
                protocol: 0,
                protocol_name: name(),
                endpoints,
            })
        };
        let descriptors = vec![
            Descriptor::File(File {
                path: name(),
                deleted: true,
                cut: true,
            }),
            Descriptor::File(File {
                path: "/\u{1b}\u{9b}\"é".into(),
                ..File::default()
            }),
            Descriptor::Pipe { inode: u64::MAX },
            Descriptor::Anonymous { name: name() },
            Descriptor::Unnamed {
                kind: name(),
                inode: 0,
            },
            socket(Endpoints::Netlink { port: 1 }),
            socket(Endpoints::Unix {
                peer_inode: Some(2),
                name: name(),
                peer_name: name(),
            }),
        ];
        let exec = Exec {
            filename: name(),
            argv: pool[..400].to_vec(),
            argc: 9,
            envc: 1,
            interpreted: false,
        };
        Noise {
            random: RefCell::new(random),
            pool,
            descriptors,
            exec,
        }
    }

    fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().random_range(0..limit)
    }

    fn bytes(&self, length: usize) -> &[u8] {
        &self.pool[self.below((self.pool.len() - length) / 8) * 8..][..length]
    }

    fn number(&self, keys: &[u64]) -> u64 {
        match self.below(8) {
            0 => u64::from_le_bytes(self.bytes(8).try_into().unwrap()),
            1 => [
                0,
                u64::MAX,
                i64::MAX as u64,
                1 << 63,
                1 << 31,
                u32::MAX.into(),
            ][self.below(6)],
            2 => 1 << self.below(32),
            3 => self.below(300) as u64,
            4..=6 if !keys.is_empty() => keys[self.below(keys.len())],
            _ => self.below(20) as u64,
        }
    }
}

impl Snapshot for Noise {
    fn memory(&self, _: When, _: u64) -> Option<Captured<'_>> {
        let bytes = self.bytes(1 + self.below([8, 64, 600, 600][self.below(4)]));
        (self.below(10) > 0).then(|| Captured {
            bytes,
            cut: self.below(2) == 0,
        })
    }

    fn descriptor(&self, _: When, _: i32) -> Option<&Descriptor> {
        self.descriptors.get(self.below(self.descriptors.len() + 1))
    }

    fn before_fault(&self, _: When, _: u64) -> Option<&[u8]> {
        (self.below(8) == 0).then(|| self.bytes(self.below(100)))
    }

    fn is_read_only(&self, _: i32) -> bool {
        self.below(2) == 0
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        Some(self.bytes(self.below(16)))
    }

    fn exec(&self) -> Option<&Exec> {
        (self.below(2) == 0).then_some(&self.exec)
    }
}

/// Every wanted struct, with members of every kind at any place, itself included.
fn layouts(noise: &Noise) -> Layouts {
    use MemberKind::*;
    let member = |index: usize| Member {
        name: ["", "a"][noise.below(4).min(1)].into(),
        bit_offset: noise.number(&[0, 8, 64]) as u32,
        bits: noise.number(&[8, 32, 64]) as u32,
        count: (noise.below(3) == 0).then(|| noise.number(&[]) as u32),
        kind: [
            Signed,
            Unsigned,
            Char,
            Pointer,
            Enum(0),
            Enum(1),
            Struct(0),
            Struct(u32::MAX),
        ][index % 8],
    };
    let layout = |name: &str| StructLayout {
        name: name.into(),
        size: 200,
        members: (0..16).map(member).collect(),
    };
    Layouts {
        structs: wanted_structs().into_iter().map(layout).collect(),
        enums: vec![EnumLayout {
            values: vec![(0, "ZERO".into())],
        }],
    }
}

fn check(style: &Style, write: impl FnOnce(&mut Vec<u8>)) {
    let mut out = Vec::new();
    write(&mut out);
    let text = String::from_utf8(out).unwrap();
    assert!(!text.contains(char::is_control), "{text:?}");
    if style.dialect == Dialect::Json {
        let parsed = serde_json::from_str::<serde_json::Value>(&format!("{{{text}}}"));
        assert!(parsed.is_ok(), "{parsed:?} in {text}");
    }
}

fn styles(noise: &Noise) -> Vec<SpelledStyle> {
    let dialects = [Dialect::Perf, Dialect::Strace, Dialect::Json];
    let style = |(dialect, strsize): (Dialect, u32)| SpelledStyle {
        style: Style {
            dialect,
            color: false,
            strsize,
            show_zeros: strsize > 32,
            show_prefix: strsize > 32,
            describe_fds: strsize > 0,
            layouts: layouts(noise),
        },
        spelling: match strsize {
            5 => Spelling {
                hex: Hex::Escapes,
                constants: Constants::Both,
                unabridged: true,
                environment: true,
                describes_sockets: true,
                interface_name: Some(|index| Some(index.to_le_bytes().into())),
                fd_wording: rtrace_beauty::FdWording::Details,
            },
            0 => Spelling {
                hex: Hex::Buffers,
                constants: Constants::Numbers,
                ..Spelling::default()
            },
            _ => Spelling::default(),
        },
    };
    [0, 5, 32, 65536]
        .into_iter()
        .flat_map(|strsize| dialects.map(|dialect| (dialect, strsize)))
        .map(style)
        .collect()
}

/// The values that a syscall's plan branches on: its commands.
fn keys(syscall: &'static Syscall) -> Vec<u64> {
    let mut steps = vec![Step::default()];
    let options = Options {
        strsize: 32,
        memory: true,
        ..Options::default()
    };
    compile(syscall, &options, &Layouts::default(), &mut steps);
    let branches = steps
        .iter()
        .filter(|step| step.op == Op::JumpEq as u8 && step.imm != 0);
    branches.map(|step| step.imm as u64).collect()
}

#[test]
fn any_call_prints_cleanly() {
    let noise = Noise::new();
    let styles = styles(&noise);
    let rounds = std::env::var("ROUNDS").map_or(120, |rounds| rounds.parse().unwrap());
    for &abi in Abi::ALL {
        let width = if abi.word() == 4 {
            u32::MAX.into()
        } else {
            u64::MAX
        };
        // Only the numbers that are x32's own have decoders that the others do not.
        let of_x32 = (x32::FIRST_NUMBER + 512..).take(x32::NUMBERS - 512);
        for nr in (-1..480).chain(of_x32.filter(|&nr| x32::is_x32(abi, nr))) {
            let keys = syscall(abi, nr).map(keys).unwrap_or_default();
            for style in styles.iter().cycle().take(rounds * (1 + keys.len() / 4)) {
                let ret = match noise.below(6) {
                    0 => None,
                    1 => Some(-(noise.below(540) as i64)),
                    2 => Some(0),
                    _ => Some((noise.number(&[]) & width) as i64),
                };
                let args = [(); 6].map(|()| noise.number(&keys) & width);
                let call = Call {
                    abi,
                    nr,
                    args,
                    ret,
                    snapshot: &noise,
                };
                check(style, |out| {
                    write_call(&call, style, out);
                    out.push(b',');
                    write_result(&call, style, out);
                });
                operands(&call, &mut |_| ());
                transfer(&call);
            }
        }
    }
}

/// A netlink socket, and a buffer that holds these bytes.
struct Netlink(Descriptor, Vec<u8>);

impl Snapshot for Netlink {
    fn memory(&self, _: When, address: u64) -> Option<Captured<'_>> {
        let (bytes, cut) = (&self.1[..], false);
        (address == 1).then_some(Captured { bytes, cut })
    }

    fn descriptor(&self, _: When, _: i32) -> Option<&Descriptor> {
        Some(&self.0)
    }

    fn task_name(&self, _: i32) -> Option<&[u8]> {
        None
    }

    fn exec(&self) -> Option<&Exec> {
        None
    }
}

impl Netlink {
    fn new(protocol: u16, bytes: Vec<u8>) -> Self {
        let socket = Socket {
            inode: 1,
            family: 16,
            kind: 2,
            protocol,
            protocol_name: Vec::new(),
            endpoints: Endpoints::Unknown,
        };
        Netlink(Descriptor::Socket(socket), bytes)
    }

    /// Checks the line of a call that sends `length` bytes, and returns its size.
    fn check_sent(&self, name: &str, length: usize, style: &SpelledStyle) -> usize {
        let found =
            (0..100).find(|&nr| syscall(Abi::X86_64, nr).is_some_and(|it| it.name() == name));
        let call = Call {
            abi: Abi::X86_64,
            nr: found.unwrap(),
            args: [3, 1, length as u64, 0, 0, 0],
            ret: Some(0),
            snapshot: self,
        };
        let mut size = 0;
        check(style, |out| {
            write_call(&call, style, out);
            size = out.len();
        });
        size
    }
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let header = [4 + value.len() as u16, kind].map(u16::to_le_bytes);
    [
        header.as_flattened(),
        value,
        &[0; 3][..value.len().wrapping_neg() % 4],
    ]
    .concat()
}

fn message(kind: u16, flags: u16, payload: &[u8]) -> Vec<u8> {
    let header = [
        16 + payload.len() as u32,
        u32::from(kind) | u32::from(flags) << 16,
        0,
        0,
    ];
    [header.map(u32::to_le_bytes).as_flattened(), payload].concat()
}

/// Random bytes are seldom framed well enough to reach the decoder of an attribute.
fn random_attributes(noise: &Noise, depth: usize) -> Vec<u8> {
    let one = |_| {
        let value = match noise.below(8) {
            0..=2 if depth > 0 => random_attributes(noise, depth - 1),
            3 => b"bridge".into(),
            _ => noise
                .bytes(noise.below([9, 40, 260][noise.below(3)]))
                .into(),
        };
        attribute(noise.below([6, 28, 72][noise.below(3)]) as u16, &value)
    };
    (0..1 + noise.below(4)).flat_map(one).collect()
}

#[test]
fn any_netlink_message_prints_cleanly() {
    // The protocol, the type, and the size of the struct before the attributes.
    #[rustfmt::skip]
    const MESSAGES: [(u16, u16, usize); 18] = [
        (0, 2, 20), (0, 3, 4), (0, 16, 16), (0, 16, 16), (0, 20, 8), (0, 24, 12), (0, 28, 12), (0, 32, 12),
        (0, 36, 20), (0, 64, 4), (0, 80, 4), (0, 104, 8), (4, 18, 60), (4, 20, 16), (4, 20, 28), (4, 20, 56),
        (4, 20, 72), (16, 16, 4),
    ];
    let noise = Noise::new();
    for style in styles(&noise).iter().cycle().take(20_000) {
        let (protocol, kind, size) = MESSAGES[noise.below(MESSAGES.len())];
        let mut payload = [noise.bytes(size), &random_attributes(&noise, 3)].concat();
        payload[0] = [1, 2, 7, 10, 16, 17][noise.below(6)];
        let mut bytes =
            message(kind, [0, 1, 0x300][noise.below(3)], &payload).repeat(1 + noise.below(2));
        let length = bytes.len();
        match noise.below(4) {
            0 => bytes.truncate(1 + noise.below(length)),
            1 => bytes[noise.below(length)] = noise.number(&[]) as u8,
            _ => {}
        }
        Netlink::new(protocol, bytes).check_sent(
            ["sendto", "write"][noise.below(2)],
            length,
            style,
        );
    }
}

#[test]
fn netlink_nesting_is_bounded() {
    const RTA_MULTIPATH: u16 = 9;
    let error = |quoted: Vec<u8>, _| message(2, 0, &[&[0; 4], &quoted[..]].concat());
    let route = |inner: Vec<u8>, _| {
        let hop = (8 + inner.len() as u64).to_le_bytes();
        attribute(RTA_MULTIPATH, &[&hop, &inner[..]].concat())
    };
    let routes = [vec![0; 12], (0..5000).fold(Vec::new(), route)].concat();
    for bytes in [(0..3000).fold(Vec::new(), error), message(24, 0, &routes)] {
        let (length, socket) = (bytes.len(), Netlink::new(0, bytes));
        for style in styles(&Noise::new())
            .iter()
            .filter(|style| style.strsize == 32)
        {
            assert!((500..4000).contains(&socket.check_sent("sendto", length, style)));
        }
    }
}

#[test]
fn any_signal_or_text_prints_cleanly() {
    let noise = Noise::new();
    for style in styles(&noise).iter().cycle().take(20_000) {
        let mut siginfo: [u8; 48] = noise.bytes(48).try_into().unwrap();
        siginfo[..4].copy_from_slice(&(noise.number(&[7, 11, 17, 29, 31]) as u32).to_le_bytes());
        check(style, |out| write_signal(&siginfo, style, out));
        check(style, |out| {
            out.extend_from_slice(b"\"text\":");
            write_text(noise.bytes(noise.below(40)), style, out);
        });
    }
}

#[test]
fn layouts_survive_as_bytes_and_damage_is_harmless() {
    let noise = Noise::new();
    let mut layouts = layouts(&noise);
    let members = layouts
        .structs
        .iter_mut()
        .flat_map(|layout| &mut layout.members);
    members.for_each(|member| member.count = member.count.map(|count| count / 2));
    let bytes = layouts.to_bytes();
    assert_eq!(Layouts::from_bytes(&bytes), Some(layouts));
    for _ in 0..300 {
        let mut damaged = bytes.clone();
        assert_eq!(
            Layouts::from_bytes(&damaged[..noise.below(bytes.len())]),
            None
        );
        damaged[noise.below(bytes.len())] = noise.number(&[]) as u8;
        assert!(Layouts::from_bytes(&damaged).is_none_or(|read| read.to_bytes() == damaged));
    }
}
