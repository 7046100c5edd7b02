//! Attaches one program to many kernel functions. libbpf's own ways go by name, which is ambiguous
//! and slow, so these use its thin wrappers of the bpf syscall.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use libbpf_rs::Program;
use libbpf_rs::libbpf_sys::{self as sys, bpf_insn, bpf_link_create_opts};
use libbpf_rs::query::BtfInfoIter;
use rustc_hash::FxHashMap;

use super::kprobes::Kprobes;
use crate::capture::bpf::{LoadOptions, load_code, skipped_runs};
use crate::raw_fd::own_fd;

const NAME: &CStr = c"rtrace_why";
/// A function that every kernel has.
const TRIAL_FUNCTION: &CStr = c"vfs_read";
/// The kernel's own code for what it was built without. A refusal has another.
const ENOTSUPP: i32 = 524;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mechanism {
    KprobeMulti,
    Fentry,
    /// For kernels that have neither, such as Linux 6.1 on arm64.
    Kprobe,
}

impl Mechanism {
    /// Finds what this kernel allows, with a program that does nothing.
    pub fn detect() -> Result<Self> {
        let mut nothing = [bpf_insn::default(); 2];
        nothing[0].code = (sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_K) as u8;
        nothing[1].code = (sys::BPF_JMP | sys::BPF_EXIT) as u8;

        let opts = LoadOptions {
            attach_type: sys::BPF_TRACE_KPROBE_MULTI,
            ..Default::default()
        };
        // Kernels differ in the errors that they give, so only a probe that attaches tells anything.
        if let Ok(program) = load_code(sys::BPF_PROG_TYPE_KPROBE, NAME, &nothing, opts)
            && link_multi_by_name(program.as_fd(), TRIAL_FUNCTION).is_ok()
        {
            return Ok(Self::KprobeMulti);
        }
        // SAFETY: the name is a C string.
        let id = unsafe {
            sys::libbpf_find_vmlinux_btf_id(TRIAL_FUNCTION.as_ptr(), sys::BPF_TRACE_FENTRY)
        };
        match link_tracing(
            &nothing,
            sys::BPF_TRACE_FENTRY,
            &BtfTarget {
                module: None,
                id: id as u32,
            },
            0,
        ) {
            Ok(_) => Ok(Self::Fentry),
            Err(error) if error.raw_os_error() == Some(ENOTSUPP) => Kprobes::find()
                .map(|_| Self::Kprobe)
                .context("this kernel has no kprobe.multi, no fentry and no kprobes"),
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && !nix::unistd::geteuid().is_root() =>
            {
                Err(anyhow!("function tracing needs root"))
            }
            Err(error) => Err(anyhow!(
                "this kernel has no kprobe.multi, and refuses fentry: {error}"
            )),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::KprobeMulti => "kprobe.multi",
            Self::Fentry => "fentry/fexit",
            Self::Kprobe => "kprobes",
        }
    }
}

fn link_multi_by_name(program: BorrowedFd, function: &CStr) -> io::Result<OwnedFd> {
    let mut names = [function.as_ptr()];
    let mut opts = bpf_link_create_opts {
        sz: size_of::<bpf_link_create_opts>() as _,
        ..Default::default()
    };
    opts.__bindgen_anon_1.kprobe_multi.cnt = 1;
    opts.__bindgen_anon_1.kprobe_multi.syms = names.as_mut_ptr();
    // SAFETY: `names` has one C string, and outlives the call. The result is a new descriptor.
    unsafe {
        own_fd(sys::bpf_link_create(
            program.as_raw_fd(),
            0,
            sys::BPF_TRACE_KPROBE_MULTI,
            &opts,
        ))
    }
}

/// Attaches to each `(address, cookie)`, or to none.
pub(super) fn link_multi(
    program: BorrowedFd,
    probes: &[(u64, u64)],
    at_return: bool,
) -> io::Result<OwnedFd> {
    let (addresses, cookies): (Vec<u64>, Vec<u64>) = probes.iter().copied().unzip();
    let mut opts = bpf_link_create_opts {
        sz: size_of::<bpf_link_create_opts>() as _,
        ..Default::default()
    };
    opts.__bindgen_anon_1.kprobe_multi.flags = if at_return {
        sys::BPF_F_KPROBE_MULTI_RETURN
    } else {
        0
    };
    opts.__bindgen_anon_1.kprobe_multi.cnt = probes.len() as u32;
    opts.__bindgen_anon_1.kprobe_multi.addrs = addresses.as_ptr();
    opts.__bindgen_anon_1.kprobe_multi.cookies = cookies.as_ptr();
    // SAFETY: both arrays have `cnt` items, and outlive the call. The result is a new descriptor.
    unsafe {
        own_fd(sys::bpf_link_create(
            program.as_raw_fd(),
            0,
            sys::BPF_TRACE_KPROBE_MULTI,
            &opts,
        ))
    }
}

pub(super) struct BtfTarget<'a> {
    pub module: Option<&'a OwnedFd>,
    pub id: u32,
}

/// An attached fentry or fexit program. While one task is preempted in it, the kernel skips it for
/// other tasks on that CPU.
pub(super) struct TracingLink {
    _link: OwnedFd,
    /// An id and not a descriptor, of which there are too few.
    program_id: u32,
}

impl TracingLink {
    /// Whether the kernel has skipped the program for any task. If that cannot be found out, it may have.
    pub fn was_skipped(&self) -> bool {
        !Program::fd_from_id(self.program_id).is_ok_and(|program| skipped_runs(&[program]) == 0)
    }
}

/// Loads a copy of `code` for one function, and attaches it.
pub(super) fn link_tracing(
    code: &[bpf_insn],
    at: sys::bpf_attach_type,
    target: &BtfTarget,
    cookie: u64,
) -> io::Result<TracingLink> {
    let opts = LoadOptions {
        attach_type: at,
        target: target.id,
        module: target.module.map(AsFd::as_fd),
        ..Default::default()
    };
    let program = load_code(sys::BPF_PROG_TYPE_TRACING, NAME, code, opts)?;
    let mut opts = bpf_link_create_opts {
        sz: size_of::<bpf_link_create_opts>() as _,
        ..Default::default()
    };
    opts.__bindgen_anon_1.tracing.cookie = cookie;
    // SAFETY: the options hold no pointer. The result is a new descriptor.
    let link = unsafe { own_fd(sys::bpf_link_create(program.as_raw_fd(), 0, at, &opts)) }?;
    Ok(TracingLink {
        _link: link,
        program_id: Program::id_from_fd(program.as_fd()).map_err(io::Error::other)?,
    })
}

/// The BTF of each loaded module, by its name.
pub(super) fn module_btf() -> FxHashMap<String, OwnedFd> {
    let open = |info: libbpf_rs::query::BtfInfo| {
        // SAFETY: this takes a number, and returns a new descriptor.
        let fd = unsafe { own_fd(sys::bpf_btf_get_fd_by_id(info.id)) }.ok()?;
        Some((info.name.into_string().ok()?, fd))
    };
    BtfInfoIter::default().filter_map(open).collect()
}
