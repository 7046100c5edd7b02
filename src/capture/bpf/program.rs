//! Programs that the kernel has loaded, and what attaches them.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use anyhow::{Context, Result, bail};
use libbpf_rs::libbpf_sys::{
    self as sys, bpf_func_info, bpf_insn, bpf_line_info, bpf_prog_info, bpf_prog_load_opts,
};

use crate::raw_fd::own_fd;

/// What the kernel needs to know of a program besides its instructions.
#[derive(Clone, Copy, Default)]
pub struct LoadOptions<'a> {
    pub attach_type: sys::bpf_attach_type,
    /// The id of the kernel's type for the place where it attaches.
    pub target: u32,
    /// The BTF that has `target`, if that is a module's.
    pub module: Option<BorrowedFd<'a>>,
    pub may_sleep: bool,
    /// The program's own BTF, and the type of each of its functions.
    pub functions: Option<(BorrowedFd<'a>, &'a [bpf_func_info])>,
}

/// Loads instructions that need no more relocation.
pub fn load_code(
    kind: sys::bpf_prog_type,
    name: &CStr,
    code: &[bpf_insn],
    options: LoadOptions,
) -> io::Result<OwnedFd> {
    load(kind, name, code, options, &[], &mut [])
}

/// What the verifier says of a program that it refuses, with the source of each of `lines`.
pub(super) fn verifier_log(
    kind: sys::bpf_prog_type,
    code: &[bpf_insn],
    options: LoadOptions,
    lines: &[bpf_line_info],
) -> String {
    let mut log = vec![0; 16 << 20];
    drop(load(kind, c"refused", code, options, lines, &mut log));
    let text = CStr::from_bytes_until_nul(&log).unwrap_or_default();
    text.to_string_lossy().into()
}

fn load(
    kind: sys::bpf_prog_type,
    name: &CStr,
    code: &[bpf_insn],
    options: LoadOptions,
    lines: &[bpf_line_info],
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let mut raw = bpf_prog_load_opts {
        sz: size_of::<bpf_prog_load_opts>() as _,
        expected_attach_type: options.attach_type,
        attach_btf_id: options.target,
        attach_btf_obj_fd: options.module.map_or(0, |btf| btf.as_raw_fd() as u32),
        prog_flags: if options.may_sleep {
            sys::BPF_F_SLEEPABLE
        } else {
            0
        },
        ..Default::default()
    };
    if let Some((types, functions)) = options.functions {
        raw.prog_btf_fd = types.as_raw_fd() as u32;
        raw.func_info = functions.as_ptr().cast();
        raw.func_info_cnt = functions.len() as u32;
        raw.func_info_rec_size = size_of::<bpf_func_info>() as u32;
    }
    if !log.is_empty() {
        (raw.log_buf, raw.log_size, raw.log_level) = (log.as_mut_ptr().cast(), log.len() as u32, 1);
        raw.line_info = lines.as_ptr().cast();
        raw.line_info_cnt = lines.len() as u32;
        raw.line_info_rec_size = size_of::<bpf_line_info>() as u32;
    }
    let (name, licence) = (name.as_ptr(), c"Dual MIT/GPL".as_ptr());
    // SAFETY: every pointer is to something that is borrowed for the whole call, with its length. The
    // kernel writes only to the log. The result is a new descriptor.
    unsafe {
        own_fd(sys::bpf_prog_load(
            kind,
            name,
            licence,
            code.as_ptr(),
            code.len() as _,
            &mut raw,
        ))
    }
}

pub struct Program {
    pub name: String,
    /// Where it attaches, as in `tp_btf/sys_enter`.
    pub section: String,
    pub code: Vec<bpf_insn>,
    pub fd: OwnedFd,
}

/// The program is attached while this lives.
pub struct Link(OwnedFd);

/// An attached iterator program.
pub struct TaskWalk(Link);

impl Program {
    /// To the BTF tracepoint or the raw one that its section names.
    pub fn attach(&self) -> Result<Link> {
        let name = self.section.strip_prefix("raw_tp/").map(CString::new);
        let name = name.transpose()?;
        let name = name.as_deref().map_or(ptr::null(), CStr::as_ptr);
        // SAFETY: the name is null or a C string that outlives the call. The result is a new descriptor.
        self.linked(unsafe { own_fd(sys::bpf_raw_tracepoint_open(name, self.fd.as_raw_fd())) })
    }

    pub fn attach_to_event(&self, event: BorrowedFd) -> Result<Link> {
        self.link_to(event.as_raw_fd(), sys::BPF_PERF_EVENT)
    }

    /// The program gets `cookie` whenever it runs for this event.
    pub fn attach_with_cookie(&self, event: BorrowedFd, cookie: u64) -> Result<Link> {
        let mut options = sys::bpf_link_create_opts {
            sz: size_of::<sys::bpf_link_create_opts>() as _,
            ..Default::default()
        };
        options.__bindgen_anon_1.perf_event.bpf_cookie = cookie;
        let (program, event) = (self.fd.as_raw_fd(), event.as_raw_fd());
        // SAFETY: the options outlive the call, and hold no pointer. The result is a new descriptor.
        self.linked(unsafe {
            own_fd(sys::bpf_link_create(
                program,
                event,
                sys::BPF_PERF_EVENT,
                &options,
            ))
        })
    }

    pub fn task_walk(&self) -> Result<TaskWalk> {
        self.link_to(0, sys::BPF_TRACE_ITER).map(TaskWalk)
    }

    fn link_to(&self, target: i32, how: sys::bpf_attach_type) -> Result<Link> {
        // SAFETY: the options may be null, and nothing else is a pointer. The result is a new descriptor.
        self.linked(unsafe {
            own_fd(sys::bpf_link_create(
                self.fd.as_raw_fd(),
                target,
                how,
                ptr::null(),
            ))
        })
    }

    fn linked(&self, link: io::Result<OwnedFd>) -> Result<Link> {
        link.map(Link)
            .with_context(|| format!("cannot attach to {}", self.section))
    }
}

impl TaskWalk {
    /// Runs the program on every task, and returns what it wrote.
    pub fn run(&self) -> Result<Vec<u8>> {
        // SAFETY: this takes a number, and returns a new descriptor.
        let walk = unsafe { own_fd(sys::bpf_iter_create(self.0.0.as_raw_fd())) };
        let (mut walk, mut written) = (
            File::from(walk.context("cannot walk the tasks")?),
            Vec::new(),
        );
        loop {
            // The kernel pauses a walk that has written nothing for long, and one whose program waits
            // for a task. That task may need this thread's CPU.
            match walk.read_to_end(&mut written) {
                Ok(_) => return Ok(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_micros(100))
                }
                Err(error) => bail!("cannot walk the tasks: {error}"),
            }
        }
    }
}

/// How often the kernel did not run one of these programs, because it was already running on that CPU.
pub fn skipped_runs(programs: &[OwnedFd]) -> u64 {
    let misses = |program: &OwnedFd| {
        let (mut info, mut size) = (bpf_prog_info::default(), size_of::<bpf_prog_info>() as u32);
        // SAFETY: `info` has `size` bytes and holds no pointers to fill; on failure it stays zero.
        unsafe {
            sys::bpf_obj_get_info_by_fd(program.as_raw_fd(), (&raw mut info).cast(), &mut size)
        };
        info.recursion_misses
    };
    programs.iter().map(misses).sum()
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
