//! Spreads many reads of /proc over the CPUs. Nearly all their time is the kernel's.

use std::panic::resume_unwind;
use std::thread;

const MAX_THREADS: usize = 8;
/// Fewer than this are not worth a thread.
const MIN_SHARE: usize = 256;

/// The results for `items`, in order. `work` is given a share of them at a time.
pub fn in_shares<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> Vec<R> + Sync) -> Vec<R> {
    if items.len() <= MIN_SHARE {
        return work(items);
    }
    let threads = thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MAX_THREADS));
    let shares = items.chunks(items.len().div_ceil(threads).max(MIN_SHARE));
    thread::scope(|scope| {
        let work = &work;
        let start = |share| {
            (
                share,
                thread::Builder::new().spawn_scoped(scope, move || work(share)),
            )
        };
        let started: Vec<_> = shares.map(start).collect();
        let results = started
            .into_iter()
            .flat_map(|(share, thread)| match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // A machine that hangs may well have run out of threads.
                Err(_) => work(share),
            });
        results.collect()
    })
}
