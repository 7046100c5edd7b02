//! A JVM writes its perf map only as it exits. So each of its addresses gets a number in place of a
//! name, and a record of the kind `LATE_NAMES` gives the names afterwards.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::perf_map::PerfMap;
use super::{Name, outlasts_methods};
use crate::notice::notice;
use crate::stacks::files::SharedRoot;
use crate::stacks::spaces::Process;
use crate::stacks::unwinder::{NativeFrame, Place};
use crate::wire::frames::{Frame, FrameKind, MAX_LATE_ID};
use crate::wire::{Head, kind, push_blob};

const ADVICE: &str = "to name Java methods, run java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions \
    -XX:+DumpPerfMapAtExit, and trace it to its end with --record or --by stack";

/// Further addresses of one JVM stay without a name.
const MAX_ADDRESSES: usize = 1 << 18;
/// A record is sent once its names have reached this size.
const FULL_RECORD: usize = 64 << 10;

struct Jvm {
    map: Rc<RefCell<PerfMap>>,
    root: SharedRoot,
    /// The number of each return address that has no name yet.
    late_ids: FxHashMap<u64, u32>,
    /// How many more of its frames have had no name than have had one.
    unnamed_surplus: i64,
}

#[derive(Default)]
pub(in crate::stacks) struct Jvms {
    by_pid: FxHashMap<u32, Jvm>,
    last_id: u32,
    has_announced: bool,
    has_advised: bool,
}

impl Jvms {
    /// Gives a number to each of a JVM's frames that has no name.
    pub(in crate::stacks) fn number(&mut self, process: &Process, frames: &mut [NativeFrame]) {
        let Some(map) = process.jit.map_of_jvm() else {
            return;
        };
        let new = || Jvm {
            map: map.clone(),
            root: None,
            late_ids: FxHashMap::default(),
            unnamed_surplus: 0,
        };
        let jvm = self.by_pid.entry(process.pid).or_insert_with(new);
        if !Rc::ptr_eq(&jvm.map, map) {
            *jvm = new();
        }
        jvm.root.clone_from(&process.root);
        for frame in frames {
            match frame.place {
                Place::Jit(_) => jvm.unnamed_surplus -= 1,
                Place::Unnamed if frame.module.is_none() => {
                    jvm.unnamed_surplus += 1;
                    if jvm.late_ids.len() < MAX_ADDRESSES && self.last_id < MAX_LATE_ID {
                        jvm.late_ids.entry(frame.offset).or_insert_with(|| {
                            self.last_id += 1;
                            self.last_id
                        });
                    }
                    frame.place = Place::Jit(Name {
                        late_id: jvm.late_ids.get(&frame.offset).copied().unwrap_or(0),
                        ..Name::default()
                    });
                }
                _ => {}
            }
        }
    }

    /// An empty record goes before the first numbered frame, so that a replay knows to look ahead.
    pub(in crate::stacks) fn announce(&mut self, head: Head, out: &mut Vec<u8>) {
        if self.last_id != 0 && !std::mem::replace(&mut self.has_announced, true) {
            push_blob(out, head, kind::LATE_NAMES, &[]);
        }
    }

    /// `exit` is the head of the record that says that a process has ended.
    pub(in crate::stacks) fn push_names(&mut self, exit: Head, out: &mut Vec<u8>) {
        let Some(jvm) = self.by_pid.remove(&exit.pid) else {
            return;
        };
        let head = Head { flags: 0, ..exit };
        let (mut map, mut blob, size_before) = (jvm.map.borrow_mut(), Vec::new(), out.len());
        map.refresh(jvm.root.as_deref());
        for (&offset, &late_id) in &jvm.late_ids {
            // A return address is past its call.
            let described = map.get(offset.wrapping_sub(1));
            if let Some(function) = described.and_then(|found| found.source.function.as_deref()) {
                let frame = Frame {
                    function: function.as_bytes(),
                    offset,
                    guessed: !outlasts_methods(function),
                    late_id,
                    ..Frame::unknown(FrameKind::Jit)
                };
                frame.push(&mut blob);
            }
            if blob.len() >= FULL_RECORD {
                push_blob(out, head, kind::LATE_NAMES, &std::mem::take(&mut blob));
            }
        }
        if !blob.is_empty() {
            push_blob(out, head, kind::LATE_NAMES, &blob);
        }
        if out.len() == size_before && jvm.unnamed_surplus > 0 {
            self.advise();
        }
    }

    /// A JVM that is still running has written no map.
    pub(in crate::stacks) fn finish(&mut self) {
        if self.by_pid.values().any(|jvm| jvm.unnamed_surplus > 0) {
            self.advise();
        }
    }

    fn advise(&mut self) {
        if !std::mem::replace(&mut self.has_advised, true) {
            notice(ADVICE);
        }
    }
}
