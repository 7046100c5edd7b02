//! Whether the kernel preempts programs on BTF tracepoints. While one is preempted, the kernel skips
//! it for every other task on that CPU.

use std::ffi::CString;
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::thread;

use anyhow::{Result, ensure};
use libbpf_rs::Link;
use libbpf_rs::libbpf_sys::{self as sys, bpf_insn};
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::capture::bpf::btf::{Btf, kind};
use crate::capture::bpf::program::{LoadOptions, load_code, skipped_runs};
use crate::capture::bpf::skeletons::trial::TrialSkelBuilder;
use crate::worker::Worker;

/// One would do, unless the rival happens to be blocked on something else.
const ROUNDS: usize = 3;
const RIVAL_PATIENCE_MS: u16 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preemption {
    Never,
    /// Programs on the syscall tracepoints are safe, and those on others may not be.
    OutsideSyscalls,
    Everywhere,
}

/// An attempt to preempt a program. Keep it until all other programs are attached: once any tracepoint
/// has lost its last program, the kernel makes the next attachment wait for a grace period.
pub struct Trial {
    may_preempt: bool,
    _link: Option<Link>,
}

impl Trial {
    /// It takes real-time priority, and without that the answer is that programs may be preempted.
    pub fn run() -> Trial {
        let mut link = None;
        let outcome = thread::scope(|scope| {
            // The trial changes its thread's name and affinity.
            Worker::start(scope, || run_trial(&mut link))?.join()
        });
        Trial {
            may_preempt: !matches!(outcome, Ok(false)),
            _link: link,
        }
    }
}

impl Preemption {
    pub fn new(trial: &Trial, types: &Btf) -> Preemption {
        match trial.may_preempt {
            false => Preemption::Never,
            true if syscall_programs_can_sleep(types) => Preemption::Everywhere,
            true => Preemption::OutsideSyscalls,
        }
    }
}

/// Whether the kernel skipped the trial's program for a rival that preempted it.
fn run_trial(link: &mut Option<Link>) -> Result<bool> {
    let mut storage = MaybeUninit::uninit();
    let mut open = TrialSkelBuilder::default().open(&mut storage)?;
    let name = unique_name()?;
    nix::sys::prctl::set_name(&name)?;
    (open.maps.rodata_trial).set_initial_value(name.as_bytes_with_nul())?;
    let skeleton = open.load()?;
    let (program, bell) = (&skeleton.progs.invite_preemption, &skeleton.maps.bell);
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(
        bell.as_fd(),
        EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0),
    )?;
    *link = Some(program.attach()?);

    let mut this_cpu = CpuSet::new();
    this_cpu.set(sched_getcpu()?)?;
    sched_setaffinity(Pid::from_raw(0), &this_cpu)?;
    thread::scope(|scope| {
        let (waiting, rival_waits) = mpsc::channel();
        let rival = Worker::start(scope, move || -> Result<()> {
            nix::sys::prctl::set_name(c"rtrace-rival")?;
            ensure!(take_real_time_priority(), "no real-time priority");
            for _ in 0..ROUNDS {
                waiting.send(())?;
                ensure!(
                    epoll.wait(&mut [EpollEvent::empty()], RIVAL_PATIENCE_MS)? == 1,
                    "not woken"
                );
                pass_tracepoint();
            }
            Ok(())
        })?;
        rival_waits.iter().for_each(|()| pass_tracepoint());
        rival.join()
    })?;
    Ok(skipped_runs(&[program.as_fd().try_clone_to_owned()?]) != 0)
}

/// As long as a thread's name can be. If another rtrace's trial could wake this one's rival, the rounds
/// might pass with nothing to preempt.
fn unique_name() -> Result<CString> {
    let random = RandomState::new().hash_one(()) >> 36;
    Ok(CString::new(format!("rtrace-t{random:07x}"))?)
}

/// A process is not its own child, so this waits for nothing.
fn pass_tracepoint() {
    let _no_such_child = waitpid(Pid::this(), Some(WaitPidFlag::WNOHANG));
}

fn take_real_time_priority() -> bool {
    let lowest = libc::sched_param { sched_priority: 1 };
    // SAFETY: the parameter outlives the call, which changes the calling thread only.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &lowest) == 0 }
}

/// The kernel stopped turning preemption off around these programs when it let them sleep, in Linux 7.2.
fn syscall_programs_can_sleep(types: &Btf) -> bool {
    let instruction = |code: u32| bpf_insn {
        code: code as u8,
        ..Default::default()
    };
    let return_zero =
        [sys::BPF_ALU64 | sys::BPF_MOV, sys::BPF_JMP | sys::BPF_EXIT].map(instruction);
    let options = LoadOptions {
        attach_type: sys::BPF_TRACE_RAW_TP,
        target: types
            .find(kind::TYPEDEF, "btf_trace_sys_enter")
            .unwrap_or(0),
        may_sleep: true,
        ..Default::default()
    };
    load_code(sys::BPF_PROG_TYPE_TRACING, c"trial", &return_zero, options).is_ok()
}
