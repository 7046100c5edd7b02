//! Passing an object's programs through the kernel's verifier side by side. That is most of
//! rtrace's start-up, and libbpf would take them in turn.

use std::cmp::Reverse;
use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::{io, slice, thread};

use anyhow::{Context, Result, ensure};
use libbpf_rs::libbpf_sys::{self as sys, bpf_func_info, bpf_insn, bpf_line_info};
use libbpf_rs::{AsRawLibbpf, OpenObject, OpenProgram, PrintLevel, ProgramType};

use super::kernel::cast_function;
use super::operations::submission_point;
use super::probes::return_function;
use super::program::{LoadOptions, Program, load_code, verifier_log};
use super::specialise::{FrozenMap, specialise};
use crate::capture::bpf::btf::{Btf, kind};
use crate::capture::bpf::twins::c;
use crate::worker::Worker;

/// The follower takes nearly half of the time, so more would not help.
const MOST_THREADS: usize = 3;
const CAST_PLACEHOLDER: i32 = c::wire_number::CAST_PLACEHOLDER.0 as i32;
const RETURN_PLACEHOLDER: i32 = c::wire_number::RETURN_PLACEHOLDER.0 as i32;

#[derive(Debug, thiserror::Error)]
#[error("the kernel refuses {name}")]
pub struct Refused {
    name: String,
    pub section: String,
}

/// Creates the object's maps, and loads the programs that are set to autoload.
pub fn load_programs(object: &mut OpenObject, kernel: &Btf) -> Result<Vec<Program>> {
    let kinds = hide_kinds(object);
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
    let settings = frozen_maps(object);
    let mut waiting: Vec<Prepared> = (object.progs().zip(kinds))
        .filter(|(program, _)| program.autoload())
        .map(|(program, kind)| Prepared::new(&program, kind))
        .collect();
    waiting.sort_by_key(|program| Reverse(program.code.len()));

    let queue = Mutex::new(waiting.into_iter());
    let work = || -> Result<Vec<Program>> {
        std::iter::from_fn(|| queue.lock().ok()?.next())
            .map(|program| program.load(types, kernel, &settings))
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

/// libbpf freezes the maps of read-only sections as it makes them.
fn frozen_maps(object: &OpenObject) -> Vec<FrozenMap> {
    let maps = object.maps();
    maps.filter(|map| map.name().to_string_lossy().starts_with(".rodata."))
        .filter_map(|map| {
            // SAFETY: this only reads the map, which is borrowed.
            let fd = unsafe { sys::bpf_map__fd(map.as_libbpf_object().as_ptr()) };
            let value = map.initial_value()?.to_vec();
            Some(FrozenMap { fd, value })
        })
        .collect()
}

/// Returns the kind of each program, and tells libbpf another. For a tracing program it would parse
/// the kernel's whole BTF, only to find the place to attach, which is a tenth of start-up.
fn hide_kinds(object: &mut OpenObject) -> Vec<sys::bpf_prog_type> {
    let hide = |mut program: libbpf_rs::OpenProgramMut| {
        let kind = program.prog_type() as u32;
        program.set_prog_type(ProgramType::RawTracepoint);
        kind
    };
    object.progs_mut().map(hide).collect()
}

/// A relocated program, copied out of libbpf, whose objects belong to one thread.
struct Prepared {
    name: String,
    section: String,
    code: Vec<bpf_insn>,
    functions: Vec<bpf_func_info>,
    lines: Vec<bpf_line_info>,
    kind: sys::bpf_prog_type,
    attach_type: sys::bpf_attach_type,
}

impl Prepared {
    fn new(program: &OpenProgram, kind: sys::bpf_prog_type) -> Prepared {
        let raw = program.as_libbpf_object().as_ptr();
        // SAFETY: these only read the program. Every program has a function and a line, so the arrays
        // are there.
        let (functions, lines, attach_type) = unsafe {
            let functions = sys::bpf_program__func_info_cnt(raw) as usize;
            let lines = sys::bpf_program__line_info_cnt(raw) as usize;
            (
                slice::from_raw_parts(sys::bpf_program__func_info(raw), functions).to_vec(),
                slice::from_raw_parts(sys::bpf_program__line_info(raw), lines).to_vec(),
                sys::bpf_program__expected_attach_type(raw),
            )
        };
        Prepared {
            name: program.name().to_string_lossy().into(),
            section: program.section().to_string_lossy().into(),
            code: program.insns().to_vec(),
            functions,
            lines,
            kind,
            attach_type,
        }
    }

    fn load(mut self, types: BorrowedFd, kernel: &Btf, settings: &[FrozenMap]) -> Result<Program> {
        link_calls(&mut self.code, CAST_PLACEHOLDER, || cast_function(kernel));
        link_calls(&mut self.code, RETURN_PLACEHOLDER, || {
            return_function(kernel)
        });
        const SUBMISSION: &str = "io_uring_submit_req";
        if self.section.ends_with(SUBMISSION) {
            self.section = self.section.replace(SUBMISSION, submission_point(kernel));
        }
        let (mut code, mut functions) = (self.code.clone(), self.functions.clone());
        specialise(&mut code, &mut functions, settings);
        let options = LoadOptions {
            attach_type: self.attach_type,
            target: target_of(&self.section, kernel)?,
            module: None,
            may_sleep: self.section.starts_with("iter.s/"),
            functions: Some((types, &functions)),
        };
        let fd = load_code(self.kind, &CString::new(&*self.name)?, &code, options)
            .inspect_err(|_| {
                if let Some((_, print)) = libbpf_rs::get_print() {
                    // Only the whole program has the lines of its source.
                    let functions = Some((types, &*self.functions));
                    let options = LoadOptions {
                        functions,
                        ..options
                    };
                    let log = verifier_log(self.kind, &self.code, options, &self.lines);
                    print(PrintLevel::Warn, log);
                }
            })
            .with_context(|| Refused {
                name: self.name.clone(),
                section: self.section.clone(),
            })?;
        Ok(Program {
            name: self.name,
            section: self.section,
            code,
            fd,
        })
    }
}

/// Turns the calls of a placeholder into calls of one of the kernel's functions. On a kernel without
/// it they are never reached.
fn link_calls(code: &mut [bpf_insn], placeholder: i32, function: impl Fn() -> Option<u32>) {
    let placeholder = ((sys::BPF_JMP | sys::BPF_CALL) as u8, 0, placeholder);
    for call in code {
        if (call.code, call.src_reg(), call.imm) == placeholder
            && let Some(function) = function()
        {
            call.set_src_reg(sys::BPF_PSEUDO_KFUNC_CALL as u8);
            call.imm = function as i32;
        }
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
