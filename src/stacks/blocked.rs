//! The stack of a call that has not returned. No BPF program runs in a sleeping thread, but its stack
//! does not change either. So BPF lists the registers, and rtrace reads the rest through /proc.

use std::fs;

use rustc_hash::FxHashMap;

use super::records::BlockedThread;
use crate::capture::bpf::TaskWalk;
use crate::capture::clock::now;
use crate::wire::Head;

/// The threads that were inside a call when they were last listed.
#[derive(Default)]
pub(super) struct BlockedThreads {
    listed_at: u64,
    by_tid: FxHashMap<u32, BlockedThread>,
}

impl BlockedThreads {
    /// The thread that made `call`, if a later listing shows it still inside that call.
    pub(super) fn find(&mut self, call: &Head, lister: &TaskWalk) -> Option<BlockedThread> {
        if call.time > self.listed_at {
            self.listed_at = now();
            self.by_tid = lister
                .run()
                .ok()?
                .chunks_exact(size_of::<BlockedThread>())
                .map(bytemuck::pod_read_unaligned::<BlockedThread>)
                .map(|thread| (thread.tid, thread))
                .collect();
        }
        let thread = self.by_tid.get(&call.tid)?;
        (thread.seq == call.seq).then_some(*thread)
    }
}

impl BlockedThread {
    /// Whether it has not run since it was listed, so that what was read belongs to its call.
    pub(super) fn is_still_in_same_call(&self) -> bool {
        let read = |name| fs::read(format!("/proc/{}/{name}", self.tid)).unwrap_or_default();
        // The kernel gives a number here only for a thread that is off its CPU.
        let is_asleep = read("syscall").first().is_some_and(u8::is_ascii_digit);
        let status = read("status");
        let switches = String::from_utf8_lossy(&status)
            .lines()
            .filter_map(|line| line.split_once("voluntary_ctxt_switches:\t"))
            .filter_map(|(_, count)| count.parse().ok())
            .reduce(u64::wrapping_add);
        is_asleep && switches == Some(self.switches)
    }
}
