//! Fetches debug files from debuginfod servers, on other threads, so that no call waits for one.

mod cache;
mod client;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use nix::sys::signal::SigSet;
use rustc_hash::FxHashMap;

use crate::notice::notice;
use cache::Entry;
use client::{Client, servers};

const MAX_THREADS: usize = 4;
/// A target can run programs with new build ids without end.
const MAX_DOWNLOADS: usize = 4096;
/// Downloads get this long once the trace is over, so that a short command still fills the cache.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// Where the cache has the debug file, if debuginfod is in use.
pub(super) fn cached(build_id: &[u8]) -> Option<PathBuf> {
    (!servers().is_empty()).then_some(())?;
    let path = Entry::of(build_id)?.path();
    (path.metadata().ok()?.len() > 0).then_some(path)
}

pub(super) struct Download {
    build_id: Vec<u8>,
    /// The first binary that needed it.
    binary: PathBuf,
    /// Whether a server had the file.
    outcome: OnceLock<anyhow::Result<bool>>,
}

impl Download {
    pub(super) fn has_arrived(&self) -> bool {
        matches!(self.outcome.get(), Some(Ok(true)))
    }
}

pub(super) struct Downloads {
    by_id: FxHashMap<Vec<u8>, Arc<Download>>,
    requests: Sender<Arc<Download>>,
    queue: Arc<Mutex<Receiver<Arc<Download>>>>,
    /// Nothing is sent on this. Each thread holds a sender until it ends.
    running: (Sender<()>, Receiver<()>),
}

impl Default for Downloads {
    fn default() -> Self {
        let (requests, queue) = mpsc::channel();
        Self {
            by_id: FxHashMap::default(),
            requests,
            queue: Arc::new(Mutex::new(queue)),
            running: mpsc::channel(),
        }
    }
}

impl Downloads {
    /// `None` if debuginfod is not in use.
    pub(super) fn request(&mut self, build_id: Vec<u8>, binary: &Path) -> Option<Arc<Download>> {
        if let Some(known) = self.by_id.get(&build_id) {
            return Some(known.clone());
        }
        (!servers().is_empty() && self.by_id.len() < MAX_DOWNLOADS).then_some(())?;
        if self.by_id.len() < MAX_THREADS {
            self.start_thread()?;
        }
        let download = Arc::new(Download {
            build_id: build_id.clone(),
            binary: binary.to_owned(),
            outcome: OnceLock::new(),
        });
        self.requests.send(download.clone()).ok()?;
        self.by_id.insert(build_id, download.clone());
        Some(download)
    }

    fn start_thread(&self) -> Option<()> {
        let (queue, running) = (self.queue.clone(), self.running.0.clone());
        let work = move || {
            let _running = running;
            // The signals that end a trace are for other threads.
            let _ = SigSet::all().thread_block();
            let client = Client::new();
            cache::act_as_owner();
            let next = || queue.lock().ok()?.recv().ok();
            while let Some(download) = next() {
                let _ = download.outcome.set(client.fetch(&download.build_id));
            }
        };
        let builder = thread::Builder::new().name("rtrace-fetch".into());
        builder.spawn(work).ok().map(drop)
    }

    /// Tells the user what the trace went without, with one example of each cause.
    pub(super) fn finish(self) {
        drop((self.requests, self.running.0));
        let _ = self.running.1.recv_timeout(LAST_WAIT);
        let mut told = Vec::new();
        for download in self.by_id.values() {
            let binary = &download.binary;
            let outcome = download.outcome.get();
            let text = match outcome {
                Some(Ok(false)) => continue,
                Some(Ok(true)) => format!(
                    "debuginfod sent the debug file of {binary:?} after its first frames; \
                     the next trace will have it from the start"
                ),
                Some(Err(error)) => {
                    format!("cannot fetch the debug file of {binary:?} from debuginfod: {error:#}")
                }
                None => format!(
                    "debuginfod has not yet sent the debug file of {binary:?}; \
                     `debuginfod-find debuginfo {binary:?}` waits for it"
                ),
            };
            let cause = outcome.map(Result::is_ok);
            if !told.contains(&cause) {
                told.push(cause);
                notice(text);
            }
        }
    }
}
