//! Running a program.
//!
//! A successful exec takes the caller's memory with it, so what was not resident at entry comes
//! from the kernel's own copy instead.

use crate::call::Exec;
use crate::generated::files::EXEC_AT_FLAGS;
use crate::plan::{MAX_STRING, Step};
use crate::prelude::*;

pub static ROWS: &[Row] = &[
    row(
        "execve",
        FILE | PROCESS,
        &[&Program(PATH, None), ARGV, ENVP],
    ),
    row(
        "execveat",
        DESC | FILE | PROCESS,
        &[
            DIRFD,
            &Program(&path_at(0), Some(0)),
            ARGV,
            ENVP,
            &flags(&EXEC_AT_FLAGS),
        ],
    ),
];

const MAX_WORDS: u32 = 512;
const MAX_VARIABLES: u32 = 4096;
const MAX_SHOWN_VARIABLES: u32 = 1024;
/// The most that is captured of the kernel's copy of the path.
const LONGEST_NAME: usize = 4095;
const AT_EMPTY_PATH: u64 = value!(EXEC_AT_FLAGS: AT_EMPTY_PATH);

/// At entry, and again when the entry run is repeated, unless the memory is by then a new program's.
fn in_old_memory(asm: &mut Asm, build: impl FnOnce(&mut Asm)) {
    asm.at_entry(|asm| {
        let (start, end) = (asm.label(), asm.label());
        asm.flagged(Step::OVERWRITTEN, |asm| asm.jump(start));
        asm.jump_if(Op::JumpEq, Reg::RET, Reg::ZERO, 0, end);
        asm.place(start);
        build(asm);
        asm.place(end);
    });
}

/// What the kernel knew of this call, which it tells only if the call succeeded.
fn kernel_copy<'a>(cx: &Context<'a>) -> Option<&'a Exec> {
    let exec = cx.call.snapshot.exec();
    exec.filter(|_| cx.call.errno().is_none())
}

/// A path, and the index of the argument that has its directory.
struct Program(Arg, Option<u8>);

impl Program {
    fn dirfd(&self, cx: &Context) -> i32 {
        self.1.map_or(AT_FDCWD, |index| cx.arg(index) as i32)
    }

    /// The path that the caller gave, from the kernel's copy, and whether it may be cut.
    fn fallback<'a>(&self, cx: &Context<'a>, address: u64) -> Option<(&'a [u8], bool)> {
        let name = kernel_copy(cx)?.filename.as_slice();
        if address == 0 || cx.string(When::Entry, address).is_some() {
            return None;
        }
        // The kernel makes a relative path into `/dev/fd/N/path`, and an empty one into `/dev/fd/N`.
        let prefix = format!("/dev/fd/{}", self.dirfd(cx));
        Some(match name.strip_prefix(prefix.as_bytes()) {
            Some([]) if cx.arg(4) & AT_EMPTY_PATH != 0 => (&[], false),
            Some([b'/', path @ ..]) if path.first().is_some_and(|&byte| byte != b'/') => {
                (path, name.len() >= LONGEST_NAME)
            }
            _ => (name, false),
        })
    }
}

impl Kind for Program {
    fn capture(&self, asm: &mut Asm, value: Reg) {
        in_old_memory(asm, |asm| self.0.capture(asm, value));
    }

    fn decode(&self, cx: &Context, value: u64, out: &mut dyn Sink) {
        match self.fallback(cx, value) {
            Some((path, cut)) => out.string(path, cut),
            None => self.0.decode(cx, value, out),
        }
    }

    fn operand<'a>(&self, cx: &Context<'a>, value: u64) -> Option<Operand<'a>> {
        let dirfd = self.dirfd(cx);
        match self.fallback(cx, value) {
            Some(([], _)) if dirfd >= 0 => Some(Operand::Fd(dirfd)),
            Some((path, _)) => Some(Operand::Path { dirfd, path }),
            None => self.0.operand(cx, value),
        }
    }
}

/// Captures up to `most` pointers and the NULL after them, and gives `then` how many precede that.
fn capture_vector(asm: &mut Asm, vector: Reg, most: u32, then: impl FnOnce(&mut Asm, Reg)) {
    let word = asm.word();
    asm.with_temp(|asm, count| {
        let (again, done) = (asm.label(), asm.label());
        asm.set(count, Reg::ZERO, 0, 0);
        asm.with_temp(|asm, pointer| {
            asm.place(again);
            asm.set(pointer, count, word, 0);
            asm.add(pointer, vector);
            asm.load(pointer, pointer, 0, word);
            asm.jump_if(Op::JumpEq, pointer, Reg::ZERO, 0, done);
            asm.set(count, count, 1, 1);
            asm.jump_if(Op::JumpLt, count, Reg::ZERO, most.into(), again);
        });
        asm.place(done);
        let (scale, extra) = (word, word.into());
        asm.sized(
            vector,
            Size {
                count,
                scale,
                extra,
            },
            (most + 1) * word,
        );
        then(asm, count);
    });
}

fn capture_strings(asm: &mut Asm, vector: Reg, count: Reg, most: u32) {
    let word = asm.word();
    asm.each(vector, count, word, most, |asm, slot| {
        asm.member(slot, 0, word, |asm, text| asm.string(text, MAX_STRING));
    });
}

/// The pointers of a vector that runs into memory that cannot be read. The kernel's copy is better.
fn before_fault<'a>(cx: &Context<'a>, address: u64) -> Option<&'a [u8]> {
    let readable = cx
        .before_fault(When::Entry, address)
        .filter(|_| kernel_copy(cx).is_none())?;
    let word = cx.abi().word() as usize;
    (readable.len() >= word).then(|| &readable[..readable.len() / word * word])
}

/// Where such a vector ends, if that is within the `shown` pointers.
fn fault(cx: &Context, address: u64, shown: usize) -> Option<u64> {
    let readable =
        before_fault(cx, address).filter(|readable| cx.words(readable).len() <= shown)?;
    Some(address.wrapping_add(readable.len() as u64))
}

/// The captured pointers, their number, and whether a NULL ended them.
fn vector<'a>(
    cx: &Context<'a>,
    address: u64,
) -> Option<(impl Iterator<Item = u64> + use<'a>, usize, bool)> {
    if let Some(readable) = before_fault(cx, address) {
        let count = cx.words(readable).len();
        return Some((cx.words(readable).take(count), count, false));
    }
    let bytes = cx.bytes(When::Entry, address, u64::MAX)?;
    let end = cx.words(bytes).position(|pointer| pointer == 0);
    let count = end.unwrap_or(cx.words(bytes).len().saturating_sub(1));
    Some((cx.words(bytes).take(count), count, end.is_some()))
}

const ARGV: Arg = &Custom {
    capture: |asm, argv| {
        in_old_memory(asm, |asm| {
            capture_vector(asm, argv, MAX_WORDS, |asm, count| {
                capture_strings(asm, argv, count, MAX_WORDS);
            });
        });
    },
    decode: write_argv,
};

/// The word of the caller's `argc` at `index`, as the new program got it, and whether it is cut.
fn kernel_word(exec: &Exec, index: usize, argc: Option<usize>) -> Option<(&[u8], bool)> {
    let index = match (exec.interpreted, index) {
        (false, _) => index,
        (true, 0) => return None,
        (true, _) => index + (exec.argc as usize).checked_sub(argc?)?,
    };
    let word = exec.argv.split_inclusive(|&byte| byte == 0).nth(index)?;
    Some((until_nul(word), !word.ends_with(&[0])))
}

/// An interpreter adds words, and the kernel gives one empty word to a program that was given none.
fn is_as_given(exec: &Exec) -> bool {
    !exec.interpreted && exec.argv != [0]
}

fn write_argv(cx: &Context, address: u64, out: &mut dyn Sink) {
    let exec = kernel_copy(cx);
    let most = if out.shows(Part::Strace) {
        cx.strsize
    } else {
        usize::MAX
    };
    if let Some((pointers, count, ended)) = vector(cx, address) {
        let total = count as u64 + u64::from(!ended);
        let shown = most.min(MAX_WORDS as usize);
        out.list_up_to(
            pointers.enumerate().take(shown),
            total,
            fault(cx, address, shown),
            |out, (index, pointer)| {
                let fallback = || kernel_word(exec?, index, ended.then_some(count));
                match cx
                    .string(When::Entry, pointer)
                    .or_else(fallback)
                    .or_else(|| cx.string_start(When::Entry, pointer, cx.text_size))
                {
                    Some((word, cut)) => out.text(Form::Long, word, cut),
                    None => out.address(pointer),
                }
            },
        );
    } else if let Some(exec) = exec.filter(|exec| is_as_given(exec) && address != 0) {
        let words = exec.argv.split_inclusive(|&byte| byte == 0);
        out.list_of(words.take(most), exec.argc.into(), |out, word| {
            out.text(Form::Long, until_nul(word), !word.ends_with(&[0]));
        });
    } else {
        out.address(address);
    }
}

/// The environment often holds secrets, so only its size is captured unless more is asked for.
const ENVP: Arg = &Custom {
    capture: |asm, envp| {
        in_old_memory(asm, |asm| {
            capture_vector(asm, envp, MAX_VARIABLES, |asm, count| {
                if asm.environment {
                    capture_strings(asm, envp, count, MAX_SHOWN_VARIABLES);
                }
            })
        })
    },
    decode: |cx, address, out| {
        if cx.spelling.environment
            && let Some((pointers, count, ended)) = vector(cx, address)
        {
            let shown = pointers.take(MAX_SHOWN_VARIABLES as usize);
            let total = count as u64 + u64::from(!ended);
            let fault = fault(cx, address, MAX_SHOWN_VARIABLES as usize);
            return out.list_up_to(shown, total, fault, |out, pointer| {
                match cx.string_start(When::Entry, pointer, cx.text_size) {
                    Some((variable, cut)) => out.text(Form::Long, variable, cut),
                    None => out.address(pointer),
                }
            });
        }
        out.address(address);
        let counted = vector(cx, address).and_then(|(_, count, ended)| ended.then_some(count));
        let count = counted.or(kernel_copy(cx).map(|exec| exec.envc as usize));
        let readable = before_fault(cx, address).map(|readable| cx.words(readable).len());
        let end = if readable.is_some() {
            ", unterminated"
        } else {
            ""
        };
        match readable.or(count).filter(|_| address != 0) {
            Some(1) => out.comment(format_args!("1 var{end}")),
            Some(count) => out.comment(format_args!("{count} vars{end}")),
            None => {}
        }
    },
};
