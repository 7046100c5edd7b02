//! The snapshot as text. Each thread is told of once, under the first thread that waits for it.

use std::collections::VecDeque;
use std::io::{self, Write};

use rtrace_beauty::Style;
use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{Deadlock, Holder, Object, Snapshot, Thread, Wait, identity};
use super::wording::{self, guess_mark, listed, safe, thread_name};
use crate::cli::Waits;
use crate::report::Frames;
use crate::report::write::folding::Entry;
use crate::report::write::stack::Stack;
use crate::wire::frames::FrameKind;

/// A chain that is indented this far goes on at the margin.
const MAX_DEPTH: usize = 24;
/// A longer list of holders is not repeated.
const MAX_REPEATED: usize = 3;

struct Text<'a, W> {
    snapshot: &'a Snapshot,
    request: &'a Waits,
    output: &'a mut W,
    deadlocked: FxHashSet<u32>,
    /// The threads that have been told of, or are about to be.
    shown: FxHashSet<u32>,
    shown_processes: FxHashSet<u32>,
    shown_lists: FxHashSet<usize>,
    /// The processes whose command lines have been given.
    introduced: FxHashSet<u32>,
    /// The threads whose waits lead to the present line.
    chain: Vec<&'a Thread>,
    /// The threads that are to be told of at the margin.
    queue: VecDeque<Vec<u32>>,
}

pub fn write(snapshot: &Snapshot, request: &Waits, output: &mut impl Write) -> io::Result<()> {
    let deadlocked = snapshot.deadlocks.iter().flat_map(|it| &it.tids);
    let deadlocked: FxHashSet<u32> = deadlocked.copied().collect();
    let process_of = |tid: &u32| snapshot.threads.get(tid).map(|thread| thread.seen.task.pid);
    let by_process = snapshot
        .targets
        .chunk_by(|one, next| process_of(one) == process_of(next));
    let mut text = Text {
        snapshot,
        request,
        output,
        shown: deadlocked.clone(),
        deadlocked,
        shown_processes: FxHashSet::default(),
        shown_lists: FxHashSet::default(),
        introduced: FxHashSet::default(),
        chain: Vec::new(),
        queue: by_process.map(<[u32]>::to_vec).collect(),
    };
    while let Some(tids) = text.queue.pop_front() {
        for group in text.groups(&tids) {
            text.group(group, 0, "")?;
        }
    }
    snapshot
        .deadlocks
        .iter()
        .try_for_each(|it| text.deadlock(it))
}

impl<'a, W: Write> Text<'a, W> {
    fn line(&mut self, depth: usize, text: &str) -> io::Result<()> {
        writeln!(self.output, "{:width$}{text}", "", width = 2 * depth)
    }

    /// Those of `tids` that have not been shown, with the threads that would get the same lines together.
    fn groups(&self, tids: &[u32]) -> Vec<Vec<&'a Thread>> {
        let (mut groups, mut numbers) = (Vec::<Vec<_>>::new(), FxHashMap::default());
        let unshown = tids.iter().filter(|tid| !self.shown.contains(tid));
        for thread in unshown.filter_map(|tid| self.snapshot.threads.get(tid)) {
            let waits = match &thread.blocked.waits[..] {
                [] => None,
                // The text does not give the address of such a futex.
                [
                    Wait {
                        object: Object::Futex(place),
                        ..
                    },
                ] if place.symbol.is_none() => None,
                [wait] => {
                    let holders = match wait.holders.len() {
                        ..=MAX_REPEATED => Ok(&wait.holders),
                        _ => Err(identity(&wait.holders)),
                    };
                    Some(Ok((&wait.object, wait.fd, &wait.file, holders)))
                }
                _ => Some(Err(identity(&thread.blocked.waits))),
            };
            let place = (&thread.call_name, &thread.kernel_function, &thread.stack);
            let key = (
                thread.seen.stat.state,
                thread.blocked.has_timeout,
                place,
                waits,
            );
            let number = *numbers.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(number + 1), Vec::new);
            groups[number].push(thread);
        }
        groups
    }

    /// `lead` comes before the threads' names.
    fn group(&mut self, mut group: Vec<&'a Thread>, depth: usize, lead: &str) -> io::Result<()> {
        group.retain(|thread| self.shown.insert(thread.seen.task.tid));
        let Some(&first) = group.first() else {
            return Ok(());
        };
        let names = listed(group.iter().map(|thread| thread_name(thread)));
        let seconds = group.iter().map(|thread| thread.seconds).min().flatten();
        let activity = wording::activity(first, seconds, group.len() > 1);
        self.line(depth, &format!("{lead}{names} {activity}"))?;
        self.details(first, depth + 1)
    }

    fn details(&mut self, thread: &'a Thread, depth: usize) -> io::Result<()> {
        self.stack(thread, depth + 1)?;
        let waits = &thread.blocked.waits;
        let names_files =
            thread.blocked.is_polling || waits.len() > 1 || thread.call_name.is_none();
        if waits.len() > MAX_REPEATED && !self.shown_lists.insert(identity(waits)) {
            return self.line(
                depth,
                &format!("on the same {} descriptors as above", waits.len()),
            );
        }
        self.chain.push(thread);
        for wait in waits.iter() {
            let file = if names_files {
                wording::file(wait)
            } else {
                String::new()
            };
            self.wait(wait, &(file + guess_mark(wait.is_guess)), depth)?;
        }
        self.chain.pop();
        Ok(())
    }

    fn wait(&mut self, wait: &'a Wait, file: &str, depth: usize) -> io::Result<()> {
        let lead = if file.is_empty() {
            String::new()
        } else {
            format!("{file}: ")
        };
        if wait.holders.is_empty() {
            let is_polled = self.chain.last().is_some_and(|it| it.blocked.is_polling);
            return match wording::without_holder(wait, is_polled) {
                Some(words) => self.line(depth, &(lead + &words)),
                None if file.is_empty() => Ok(()),
                None => self.line(depth, file),
            };
        }
        let mut lead = lead + &wording::before_holder(wait);
        let count = wait.holders.len();
        if count > MAX_REPEATED && !self.shown_lists.insert(identity(&wait.holders)) {
            return self.line(
                depth,
                &format!("{lead} the same {count} processes as above"),
            );
        }
        for holder in wait.holders.iter() {
            let is_new = self.introduced.insert(holder.pid);
            self.line(
                depth,
                &format!("{lead} {}", wording::holder(self.snapshot, holder, is_new)),
            )?;
            self.follow(holder, depth + 1)?;
            lead = if wait.object == Object::Child {
                "or for"
            } else {
                "and by"
            }
            .to_owned();
        }
        Ok(())
    }

    fn follow(&mut self, holder: &'a Holder, depth: usize) -> io::Result<()> {
        let tids = self.snapshot.threads_of(holder);
        let is_holder = |thread: &&Thread| match holder.tid {
            Some(tid) => thread.seen.task.tid == tid,
            None => thread.seen.task.pid == holder.pid,
        };
        if self.chain.last().is_some_and(is_holder) {
            let noun = if holder.tid.is_some() {
                "thread"
            } else {
                "process"
            };
            return self.line(depth, &format!("which is the same {noun}"));
        }
        if self.chain.iter().any(is_holder) {
            return self.line(
                depth,
                "which is earlier in this chain: a cycle, but not a sure deadlock",
            );
        }
        if holder.tid.is_none() && tids.len() > 1 && !self.shown_processes.insert(holder.pid) {
            return self.line(depth, "which is shown elsewhere");
        }
        let is_deadlocked = tids.iter().any(|tid| self.deadlocked.contains(tid));
        if is_deadlocked {
            let verb = if tids.len() == 1 { "is" } else { "has threads" };
            self.line(depth, &format!("which {verb} in a deadlock, below"))?;
        }
        let groups = self.groups(tids);
        match (&groups[..], tids) {
            ([], _) if is_deadlocked => Ok(()),
            ([], _) if tids.iter().any(|tid| self.shown.contains(tid)) => {
                self.line(depth, "which is shown above")
            }
            ([], _) => self.line(depth, "which has just ended"),
            _ if depth >= MAX_DEPTH => {
                self.queue.push_front(tids.to_vec());
                self.line(depth, "which is shown below")
            }
            ([group], [_]) => {
                let thread = group[0];
                self.shown.insert(thread.seen.task.tid);
                self.line(
                    depth,
                    &format!("which {}", wording::activity(thread, thread.seconds, false)),
                )?;
                self.details(thread, depth + 1)
            }
            _ => groups
                .into_iter()
                .try_for_each(|group| self.group(group, depth, "in which ")),
        }
    }

    fn stack_of(&self, thread: &'a Thread) -> Option<Stack<'a>> {
        Some(Stack {
            blob: thread.stack.as_deref()?,
            max_frames: self.request.max_stack?,
        })
    }

    fn stack(&mut self, thread: &'a Thread, depth: usize) -> io::Result<()> {
        let mut lines = Vec::new();
        if let Some(stack) = self.stack_of(thread) {
            let indent = "  ".repeat(depth + 1);
            stack.write_lines(self.request.frames, &indent, &Style::default(), &mut lines);
        }
        self.output.write_all(&lines)
    }

    /// The innermost of the program's own frames, as in ` in debit bank.c:5`.
    fn own_frame(&self, thread: &'a Thread) -> Option<String> {
        let frame = self
            .stack_of(thread)?
            .entries(Frames::Own)
            .find_map(|entry| match entry {
                Entry::Frame(frame) if frame.kind != FrameKind::Cut => Some(frame),
                _ => None,
            })?;
        let function = Some(safe(frame.function)).filter(|it| !it.is_empty() && !frame.guessed)?;
        let file = safe(frame.file.rsplit(|&byte| byte == b'/').next()?);
        Some(match frame.line {
            0 => format!(" in {function}"),
            line => format!(" in {function} {file}:{line}"),
        })
    }

    fn deadlock(&mut self, deadlock: &Deadlock) -> io::Result<()> {
        self.line(0, &format!("DEADLOCK{}", guess_mark(deadlock.is_guess)))?;
        for thread in deadlock.tids.iter().map(|tid| &self.snapshot.threads[tid]) {
            let mut lead = thread_name(thread) + &self.own_frame(thread).unwrap_or_default();
            for wait in thread.blocked.waits.iter() {
                self.line(1, &format!("{lead} {}", wording::in_deadlock(wait)))?;
                lead = "  or".to_owned();
            }
            self.stack(thread, 2)?;
        }
        Ok(())
    }
}
