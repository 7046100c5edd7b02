//! Passing an object's programs through the kernel's verifier side by side. That is most of
//! rtrace's start-up, and libbpf would take them in turn.

use std::cmp::Reverse;
use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::{io, slice, thread};

use anyhow::{Context, Result, ensure};
use libbpf_rs::libbpf_sys::{self as sys, bpf_func_info, bpf_insn};
use libbpf_rs::{AsRawLibbpf, OpenObject, OpenProgram};

use super::program::{LoadOptions, Program, load_code};
use crate::capture::bpf::btf::{Btf, kind};
use crate::worker::Worker;

/// Two programs take most of the time, and the rest together take less than one of those.
const MOST_THREADS: usize = 3;

/// Creates the object's maps, and loads the programs that are set to autoload.
pub fn load_programs(object: &mut OpenObject, kernel: &Btf) -> Result<Vec<Program>> {
    let raw = object.as_libbpf_object().as_ptr();
    // SAFETY: the pointer is to the open object, of which nothing else is borrowed.
    let types_fd = unsafe {
        if sys::bpf_object__prepare(raw) != 0 {
            return Err(io::Error::last_os_error().into());
        }
        sys::bpf_object__btf_fd(raw)
    };
    ensure!(types_fd >= 0, "the kernel refuses the programs' types");
    // SAFETY: the object keeps this descriptor open, and is borrowed until this function returns.
    let types = unsafe { BorrowedFd::borrow_raw(types_fd) };
    let wanted = object.progs().filter(|program| program.autoload());
    let mut waiting = wanted
        .map(|program| Prepared::new(&program, kernel))
        .collect::<Result<Vec<_>>>()?;
    waiting.sort_by_key(|program| Reverse(program.code.len()));

    let queue = Mutex::new(waiting.into_iter());
    let work = || -> Result<Vec<Program>> {
        std::iter::from_fn(|| queue.lock().ok()?.next())
            .map(|program| program.load(types))
            .collect()
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let others: Vec<_> = (1..threads)
            .flat_map(|_| Worker::start(scope, work))
            .collect();
        let mut programs = work()?;
        for other in others {
            programs.extend(other.join()?);
        }
        Ok(programs)
    })
}

/// A relocated program, copied out of libbpf, whose objects belong to one thread.
struct Prepared {
    name: String,
    section: String,
    code: Vec<bpf_insn>,
    functions: Vec<bpf_func_info>,
    kind: sys::bpf_prog_type,
    attach_type: sys::bpf_attach_type,
    target: u32,
    may_sleep: bool,
}

impl Prepared {
    fn new(program: &OpenProgram, kernel: &Btf) -> Result<Prepared> {
        let section: String = program.section().to_string_lossy().into();
        let raw = program.as_libbpf_object().as_ptr();
        // SAFETY: these only read the program. Every program has a function, so the array is there.
        let (functions, attach_type) = unsafe {
            let count = sys::bpf_program__func_info_cnt(raw) as usize;
            (
                slice::from_raw_parts(sys::bpf_program__func_info(raw), count).to_vec(),
                sys::bpf_program__expected_attach_type(raw),
            )
        };
        let may_sleep = section.starts_with("iter.s/");
        Ok(Prepared {
            name: program.name().to_string_lossy().into(),
            target: target_of(&section, kernel)?,
            section,
            code: program.insns().to_vec(),
            functions,
            kind: program.prog_type() as u32,
            attach_type,
            may_sleep,
        })
    }

    fn load(self, types: BorrowedFd) -> Result<Program> {
        let options = LoadOptions {
            attach_type: self.attach_type,
            target: self.target,
            module: None,
            may_sleep: self.may_sleep,
            functions: Some((types, &self.functions)),
        };
        let fd = load_code(self.kind, &CString::new(&*self.name)?, &self.code, options)
            .with_context(|| format!("the kernel refuses {}", self.name))?;
        Ok(Program {
            name: self.name,
            section: self.section,
            code: self.code,
            fd,
        })
    }
}

/// The id of the kernel's type for the place that a section names, or 0 if it needs none.
fn target_of(section: &str, kernel: &Btf) -> Result<u32> {
    let (kind, name) = match section.split_once('/') {
        Some(("tp_btf", point)) => (kind::TYPEDEF, format!("btf_trace_{point}")),
        Some(("iter" | "iter.s", items)) => (kind::FUNC, format!("bpf_iter_{items}")),
        Some(("fentry" | "fexit", function)) => (kind::FUNC, function.into()),
        _ => return Ok(0),
    };
    kernel
        .find(kind, &name)
        .with_context(|| format!("this kernel's BTF has no {name}"))
}
