//! Leaks, counted by where they were opened.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::report::Options;
use crate::report::late_names::LateNames;
use crate::report::write::folding::Entry;
use crate::report::write::stack::Stack;
use crate::timeline::descriptors::LeftOpen;

const FEW_EXAMPLES: usize = 3;
/// What the groups' stacks and examples may take together.
const MOST_BYTES: usize = 256 << 20;

#[derive(PartialEq, Eq, Hash)]
pub struct Site {
    pub name: &'static str,
    /// It is a request of io_uring, and no syscall.
    pub is_request: bool,
    pub frames: Box<[u8]>,
}

#[derive(Clone)]
pub struct Opener {
    pub site: Rc<Site>,
    pub pid: u32,
    pub comm: Box<[u8]>,
    /// What the descriptor referred to when it was opened. Empty if that is not known.
    pub target: Rc<Vec<u8>>,
}

pub struct Example {
    pub fd: u32,
    pub opener: Opener,
    pub heir: Option<(u32, Box<[u8]>)>,
    opened_at: u64,
}

impl Example {
    fn size(&self) -> usize {
        size_of::<Example>() + self.opener.target.len()
    }
}

pub struct Group {
    pub site: Rc<Site>,
    pub count: u64,
    /// The oldest, since a young descriptor of a running process may only be in use.
    pub examples: Vec<Example>,
}

impl Group {
    /// Returns the size of the examples that it dropped.
    fn keep_oldest(&mut self, most: usize) -> usize {
        self.examples.sort_by_key(|it| (it.opened_at, it.fd));
        let dropped = self.examples.drain(most.min(self.examples.len())..);
        dropped.map(|example| example.size()).sum()
    }
}

pub struct Groups {
    by_site: FxHashMap<Rc<Site>, Group>,
    most_examples: usize,
    bytes: usize,
    pub has_overflowed: bool,
}

impl Groups {
    pub fn new(lists_all: bool) -> Groups {
        Groups {
            by_site: FxHashMap::default(),
            most_examples: if lists_all { usize::MAX } else { FEW_EXAMPLES },
            bytes: 0,
            has_overflowed: false,
        }
    }

    pub fn add(&mut self, leak: &LeftOpen<Opener>) {
        let (site, has_room) = (&leak.label.site, self.bytes < MOST_BYTES);
        if !has_room && !self.by_site.contains_key(site) {
            self.has_overflowed = true;
            return;
        }
        let group = self.by_site.entry(site.clone()).or_insert_with(|| {
            self.bytes += size_of::<Group>() + size_of::<Site>() + site.frames.len();
            Group {
                site: site.clone(),
                count: 0,
                examples: Vec::new(),
            }
        });
        group.count += 1;
        if has_room {
            let example = Example {
                fd: leak.fd,
                opener: leak.label.clone(),
                heir: leak.heir.map(|(pid, comm)| (pid, comm.into())),
                opened_at: leak.opened_at,
            };
            self.bytes += example.size();
            group.examples.push(example);
        }
        if group.examples.len() > self.most_examples {
            self.bytes -= group.keep_oldest(self.most_examples);
        }
    }

    /// Joins the groups whose stacks show the same frames. An interpreter takes several native paths
    /// for one line of a script, and under `--frames own` those are one leak. The largest lends its stack.
    pub fn merge_alike(&mut self, names: &LateNames, options: &Options) {
        for mut group in self.sorted() {
            let mut named = Vec::new();
            names.name_frames(&group.site.frames, &mut named);
            let stack = Stack {
                blob: &named,
                max_frames: options.max_stack,
            };
            let mut shown = Vec::new();
            for entry in stack.entries(options.frames) {
                if let Entry::Frame(mut frame) = entry {
                    // One line may be compiled to several calls.
                    frame.offset = if frame.line == 0 { frame.offset } else { 0 };
                    frame.late_id = 0;
                    frame.push(&mut shown);
                }
            }
            let [key, site] = [shown, named].map(|frames| {
                let frames = frames.into();
                Rc::new(Site {
                    frames,
                    ..*group.site
                })
            });
            let merged = self.by_site.entry(key).or_insert(Group {
                site,
                count: 0,
                examples: Vec::new(),
            });
            merged.count += group.count;
            merged.examples.append(&mut group.examples);
        }
        for group in self.by_site.values_mut() {
            group.keep_oldest(self.most_examples);
        }
    }

    /// Takes them all, the largest first, and then the oldest.
    pub fn sorted(&mut self) -> Vec<Group> {
        let mut all: Vec<_> = self.by_site.drain().map(|it| it.1).collect();
        all.sort_by_cached_key(|group| {
            let oldest = group.examples.iter().map(|it| (it.opened_at, it.fd)).min();
            (Reverse(group.count), oldest)
        });
        all
    }
}
