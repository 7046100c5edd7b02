//! Runs a capture plan on a stopped thread. It is the twin of `src/bpf/core/interpreter.h`, and
//! `beauty/src/plan/step.rs` describes the steps.

use bytemuck::bytes_of;
use rtrace_beauty::When;
use rtrace_beauty::plan::{CALL_BUDGET, MAX_READ, MAX_RUN, MAX_STRING, Op, Reg, Step};

use super::descriptors::{Describer, is_read_only};
use super::memory::read_memory;
use super::procfs::Name;
use crate::wire::arguments::{AT_EXIT, ArgumentHead, PidDescription, SOURCE_BITS, source};
use crate::wire::descriptor::{OUTSIDE_ROOT, ROOT_FD};

/// The BPF programs copy in pieces of this size.
const CHUNK: usize = 4096;
/// Most strings end within this many bytes, and reading more may cross into another page.
const FIRST_TRY: usize = 256;

/// What a call has captured so far, and the registers that last from its entry to its exit.
#[derive(Default)]
pub struct Captured {
    pub arguments: Vec<u8>,
    registers: [u64; 16],
    /// The call has described a netlink socket.
    on_netlink: bool,
}

impl Captured {
    pub fn begin(&mut self, args: &[u64; 6]) {
        self.arguments.clear();
        self.on_netlink = false;
        self.arguments.shrink_to(CHUNK);
        self.registers[..args.len()].copy_from_slice(args);
    }

    pub fn add_cgroup(&mut self, path: &[u8]) {
        let names = path.rsplit(|&byte| byte == b'/');
        for name in names.filter(|name| !name.is_empty()).chain([&[][..]]) {
            self.arguments.extend(bytes_of(&ArgumentHead {
                source: u64::from(source::CGROUP) << SOURCE_BITS,
                size: name.len() as u32,
                err: 0,
            }));
            self.arguments.extend(name);
            (self.arguments).resize(self.arguments.len().next_multiple_of(8), 0);
        }
    }

    pub fn set_result(&mut self, ret: i64) {
        self.registers[usize::from(Reg::RET.0)] = ret as u64;
    }
}

pub struct Run<'a> {
    pub steps: &'a [Step],
    pub describer: &'a mut Describer,
    pub describe_all: bool,
    /// The name of the task that the thread knows by this id.
    pub task_name: &'a dyn Fn(u32) -> Option<Name>,
    pub pid: u32,
    pub tid: u32,
    pub pid_ns: u32,
    pub when: When,
    /// Steps with any of these flags are skipped.
    pub skipped: u8,
    pub captured: &'a mut Captured,
}

impl Run<'_> {
    pub fn start_at(mut self, first: u16) {
        let mut next = usize::from(first);
        for _ in 0..MAX_RUN {
            let Some((step, op)) = self
                .steps
                .get(next)
                .and_then(|step| Some((step, step.op()?)))
            else {
                return;
            };
            if op == Op::End {
                return;
            } else if self.execute(op, step) {
                next = step.target as usize;
            } else if step.flags & Step::LAST != 0 {
                return;
            } else {
                next += 1;
            }
        }
    }

    /// Returns whether the step jumps.
    fn execute(&mut self, op: Op, step: &Step) -> bool {
        let [a, b] = [step.a, step.b].map(|reg| self.captured.registers[usize::from(reg.0 & 15)]);
        let (scale, imm) = (u64::from(step.scale), step.imm as u64);
        let operand = b.wrapping_add(imm);
        let fd = a.wrapping_add(imm) as i32;
        let is_skipped = step.flags & self.skipped != 0;
        let result = match op {
            Op::Load if is_skipped || b == 0 => 0,
            _ if is_skipped => return false,
            Op::Load => self.load(operand, step.scale),
            Op::Fd if step.scale != 0 => self.note_if_read_only(b as i32).into(),
            Op::Fd if step.flags & Step::UNLESS_CWD != 0 && fd == libc::AT_FDCWD => return false,
            Op::Set => b.wrapping_mul(scale).wrapping_add(imm),
            Op::Add => a.wrapping_add(b),
            Op::Sub => a.wrapping_sub(b),
            Op::Min => a.min(operand),
            Op::Bits => b >> (scale & 63) & imm,
            Op::JumpEq => return a == operand,
            Op::JumpNe => return a != operand,
            Op::JumpLt => return (a as i64) < operand as i64,
            _ if self.captured.arguments.len() > CALL_BUDGET as usize => return false,
            Op::Bytes | Op::String | Op::Fd | Op::Pid | Op::End => {
                match op {
                    Op::Bytes => self.bytes(
                        a,
                        (b.min(u32::MAX.into()) * scale).wrapping_add(imm),
                        self.byte_limit(step),
                    ),
                    Op::String => self.string(a, step.limit),
                    Op::Fd => self.descriptors(fd, step.limit != 0),
                    _ => self.task(a as i32),
                }
                return false;
            }
        };
        self.captured.registers[usize::from(step.a.0 & 15)] = result;
        false
    }

    fn byte_limit(&self, step: &Step) -> u32 {
        if self.captured.on_netlink && step.flags & Step::WHOLE_ON_NETLINK != 0 {
            MAX_READ
        } else {
            step.limit
        }
    }

    fn load(&self, address: u64, size: u32) -> u64 {
        let mut word = [0; 8];
        let size = (size.wrapping_sub(1) & 7) as usize + 1;
        let is_whole = read_memory(self.tid, address, &mut word[..size]) == size;
        if is_whole {
            u64::from_le_bytes(word)
        } else {
            0
        }
    }

    /// Makes room for an argument's head, and returns where its payload starts.
    fn open(&mut self) -> usize {
        let out = &mut self.captured.arguments;
        out.resize(out.len() + size_of::<ArgumentHead>(), 0);
        out.len()
    }

    fn close(&mut self, start: usize, tag: u8, key: u64, errno: i32) {
        let out = &mut self.captured.arguments;
        let tag = tag | if self.when == When::Exit { AT_EXIT } else { 0 };
        let head = ArgumentHead {
            source: u64::from(tag) << SOURCE_BITS | key & ((1 << SOURCE_BITS) - 1),
            size: (out.len() - start) as u32,
            err: -errno,
        };
        out[start - size_of_val(&head)..start].copy_from_slice(bytes_of(&head));
        out.resize(out.len().next_multiple_of(8), 0);
    }

    /// Appends as many of these bytes as are mapped, and returns them.
    fn append(&mut self, address: u64, size: usize) -> &[u8] {
        let out = &mut self.captured.arguments;
        let start = out.len();
        out.resize(start + size, 0);
        let read = read_memory(self.tid, address, &mut out[start..]);
        out.truncate(start + read);
        &out[start..]
    }

    fn bytes(&mut self, address: u64, wanted: u64, limit: u32) {
        let room = CALL_BUDGET as usize - self.captured.arguments.len() + 1;
        let size = (wanted.min(limit.into()) as usize).min(room.next_multiple_of(CHUNK));
        if address == 0 || size == 0 {
            return;
        }
        let start = self.open();
        let read = self.append(address, size).len();
        // As under BPF, the whole pieces before a fault count as a read that was cut.
        let kept = if read == size {
            read
        } else {
            read / CHUNK * CHUNK
        };
        if 0 < kept && kept < size {
            let rest = self.captured.arguments.split_off(start + kept);
            self.close(start, source::MEMORY, address, libc::E2BIG);
            let start = self.open();
            self.captured.arguments.extend(rest);
            return self.close(start, source::MORE, address, libc::EFAULT);
        }
        let errno = match kept as u64 {
            0 => libc::EFAULT,
            kept if kept < wanted => libc::E2BIG,
            _ => 0,
        };
        self.close(start, source::MEMORY, address, errno);
    }

    fn string(&mut self, address: u64, limit: u32) {
        if address == 0 {
            return;
        }
        let (start, limit) = (self.open(), limit.min(MAX_STRING) as usize);
        let (mut length, mut errno) = (0, libc::E2BIG);
        for end in [limit.min(FIRST_TRY), limit] {
            let wanted = end - length;
            let piece = self.append(address.wrapping_add(length as u64), wanted);
            if let Some(nul) = memchr::memchr(0, piece) {
                (length, errno) = (length + nul + 1, 0);
                break;
            } else if piece.len() < wanted {
                (length, errno) = (length + piece.len(), libc::EFAULT);
                break;
            }
            length = end;
        }
        self.captured.arguments.truncate(start + length);
        self.close(start, source::MEMORY, address, errno);
    }

    fn descriptors(&mut self, fd: i32, with_root: bool) {
        for fd in std::iter::once(fd).chain(with_root.then_some(ROOT_FD as i32)) {
            let start = self.open();
            let out = &mut self.captured.arguments;
            let Some(found) =
                self.describer
                    .describe(self.pid, self.tid, fd, self.describe_all, out)
            else {
                out.truncate(start - size_of::<ArgumentHead>());
                continue;
            };
            self.captured.on_netlink |= found.is_netlink;
            let key = u64::from(fd as u32)
                | if found.is_outside_root {
                    OUTSIDE_ROOT
                } else {
                    0
                };
            self.close(
                start,
                source::FD,
                key,
                if found.is_cut { libc::E2BIG } else { 0 },
            );
            if self.describe_all
                && let Some(detail) = self.describer.detail(self.tid, fd)
            {
                let start = self.open();
                self.captured.arguments.extend(bytes_of(&detail));
                self.close(start, source::DETAIL, fd as u64, 0);
            }
        }
    }

    fn note_if_read_only(&mut self, fd: i32) -> bool {
        let is_read_only = is_read_only(self.tid, fd);
        if is_read_only {
            let start = self.open();
            self.close(start, source::READ_ONLY, fd as u64, 0);
        }
        is_read_only
    }

    fn task(&mut self, id: i32) {
        let Ok(id @ 1..) = u32::try_from(id) else {
            return;
        };
        let name = (self.task_name)(id);
        let description = PidDescription {
            pid_ns: self.pid_ns,
            found: name.is_some().into(),
            comm: name.unwrap_or_default(),
        };
        let start = self.open();
        self.captured.arguments.extend(bytes_of(&description));
        self.close(start, source::PID, id.into(), 0);
    }
}
