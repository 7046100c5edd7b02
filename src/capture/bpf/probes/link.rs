//! The attached probes: one kprobe session, whose program runs at each function's entry and return.

use std::io;
use std::iter::repeat_n;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use libbpf_rs::libbpf_sys::{self as sys, bpf_link_create_opts, bpf_link_info};

use super::{Functions, NoProbes};
use crate::capture::bpf::control::Counter;
use crate::capture::bpf::program::{Program, skipped_runs};
use crate::capture::bpf::shared_memory::Counters;
use crate::notice::notice;
use crate::raw_fd::own_fd;

/// How many probed calls of targets can be in progress, on a kernel that has a pool for them.
pub const POOL: usize = 16 * 1024;
const TRIES_TO_FIRE: usize = 5;

pub struct Probes {
    link: OwnedFd,
    program: [OwnedFd; 1],
    counters: Counters,
    /// What was missed before tracing began is no loss.
    missed_before: AtomicU64,
}

impl Probes {
    /// The program does nothing until tracing begins.
    pub fn attach(program: Program, functions: &Functions, counters: BorrowedFd) -> Result<Probes> {
        let attach = || {
            let mut probes: Vec<_> = functions
                .kinds
                .iter()
                .map(|(&at, &kind)| (at, kind))
                .collect();
            if functions.has_pool {
                // The pool gets two places for each CPU and each address, even one that is repeated.
                let wanted = POOL.div_ceil(2 * libbpf_rs::num_possible_cpus()?);
                probes.extend(repeat_n(probes[0], wanted.saturating_sub(probes.len())));
            }
            let linked = link(program.as_fd(), &probes).or_else(|error| {
                let dispensable = functions.dispensable().ok_or(error)?;
                probes.retain(|&(address, _)| address != dispensable);
                link(program.as_fd(), &probes)
            });
            let probes = Probes {
                link: linked.context("the kernel refuses them")?,
                program: [program.fd],
                counters: Counters::new(counters)?,
                missed_before: AtomicU64::new(u64::MAX),
            };
            ensure!(
                probes.fire(),
                "they do not fire; is kernel.ftrace_enabled 0?"
            );
            Ok(probes)
        };
        Ok(attach().map_err(NoProbes)?)
    }

    pub fn start(&self) {
        self.missed_before
            .store(self.all_missed(), Ordering::Relaxed);
    }

    /// How often the kernel did not run the program, for any task, since tracing began.
    pub fn missed(&self) -> u64 {
        (self.all_missed()).saturating_sub(self.missed_before.load(Ordering::Relaxed))
    }

    /// The same at the end of the trace. The kernel counts nothing while function tracing is off.
    pub fn missed_in_all(&self) -> u64 {
        // First, since a skipped trial is no loss.
        let missed = self.missed();
        if self.fire() {
            return missed;
        }
        notice("possible loss: the probes no longer fire; is kernel.ftrace_enabled 0?");
        missed.max(1)
    }

    fn all_missed(&self) -> u64 {
        let (mut info, mut size) = (bpf_link_info::default(), size_of::<bpf_link_info>() as u32);
        // SAFETY: `info` has `size` bytes and holds no pointers to fill; on failure it stays zero. The
        // member of the union is the one for this kind of link.
        let by_link = unsafe {
            sys::bpf_obj_get_info_by_fd(self.link.as_raw_fd(), (&raw mut info).cast(), &mut size);
            info.__bindgen_anon_1.kprobe_multi.missed
        };
        by_link + skipped_runs(&self.program)
    }

    /// Makes a call that is always probed, and sees whether the program ran. The kernel may skip a run,
    /// but it counts a miss only for a probe that fires.
    fn fire(&self) -> bool {
        self.counters.set(Counter::ProbesFire, 0);
        let missed = self.all_missed();
        (0..TRIES_TO_FIRE).any(|_| {
            // SAFETY: an exec without a path fails at once, and touches no memory.
            unsafe { libc::syscall(libc::SYS_execve, 0usize, 0usize, 0usize) };
            self.counters.get(Counter::ProbesFire) != 0 || self.all_missed() > missed
        })
    }
}

/// Attaches to each `(address, cookie)`, or to none.
fn link(program: BorrowedFd, probes: &[(u64, u32)]) -> io::Result<OwnedFd> {
    let (addresses, cookies): (Vec<u64>, Vec<u64>) = (probes
        .iter()
        .map(|&(address, cookie)| (address, u64::from(cookie))))
    .unzip();
    let mut options = bpf_link_create_opts {
        sz: size_of::<bpf_link_create_opts>() as _,
        ..Default::default()
    };
    options.__bindgen_anon_1.kprobe_multi.cnt = probes.len() as u32;
    options.__bindgen_anon_1.kprobe_multi.addrs = addresses.as_ptr();
    options.__bindgen_anon_1.kprobe_multi.cookies = cookies.as_ptr();
    let how = sys::BPF_TRACE_KPROBE_SESSION;
    // SAFETY: both arrays have `cnt` items, and outlive the call. The result is a new descriptor.
    unsafe { own_fd(sys::bpf_link_create(program.as_raw_fd(), 0, how, &options)) }
}
