//! Who ended a call's wait.

use rtrace_beauty::abi::Abi;
use rtrace_beauty::syscall;

use crate::wire::arguments::{arguments, source};
use crate::wire::waker::{WakerDescription, waker_kind};
use crate::wire::{split_pod, until_nul};

#[derive(Clone, Copy, Debug)]
pub struct Wakeup {
    pub by: Waker,
    pub time: u64,
    /// How often the call was woken in all.
    pub count: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Waker {
    Task(WakingTask),
    Timer,
    /// With `network` or `block`, if it is known to be one of those.
    Interrupt(Option<&'static str>),
}

#[derive(Clone, Copy, Debug)]
pub struct WakingTask {
    /// Its process and its thread. `None` outside rtrace's PID namespace.
    pub ids: Option<(u32, u32)>,
    comm: [u8; 16],
    /// The syscall that it was in.
    pub call: Option<&'static str>,
    pub is_exiting: bool,
    pub is_kernel_thread: bool,
}

impl WakingTask {
    fn of(waker: &WakerDescription) -> WakingTask {
        let is_exiting = waker.kind == waker_kind::EXITING_TASK;
        let call = Abi::from_code(waker.abi).and_then(|abi| syscall(abi, waker.nr));
        WakingTask {
            ids: (waker.tid != 0).then_some((waker.pid, waker.tid)),
            comm: waker.comm,
            // A task that a signal kills still has the number of its last call.
            call: (call.map(|call| call.name()))
                .filter(|&name| !is_exiting || matches!(name, "exit" | "exit_group")),
            is_exiting,
            is_kernel_thread: waker.kind == waker_kind::KERNEL_THREAD,
        }
    }

    /// Untrusted bytes.
    pub fn comm(&self) -> &[u8] {
        until_nul(&self.comm)
    }
}

impl Wakeup {
    /// Finds it among a call's arguments. A kind from a later release counts as none.
    pub(super) fn among(bytes: &[u8]) -> Option<Wakeup> {
        let argument = arguments(bytes).find(|argument| argument.source == source::WAKER)?;
        let (waker, _) = split_pod::<WakerDescription>(argument.payload)?;
        let by = match waker.kind {
            waker_kind::TASK | waker_kind::EXITING_TASK | waker_kind::KERNEL_THREAD => {
                Waker::Task(WakingTask::of(&waker))
            }
            waker_kind::TIMER => Waker::Timer,
            waker_kind::INTERRUPT => Waker::Interrupt(None),
            waker_kind::NETWORK => Waker::Interrupt(Some("network")),
            waker_kind::BLOCK => Waker::Interrupt(Some("block")),
            _ => return None,
        };
        Some(Wakeup {
            by,
            time: waker.time,
            count: waker.wakeups,
        })
    }
}
