//! The tree's processes, for a view that draws them on a timeline.

use rtrace_beauty::json::{Object, Value};

use super::{Process, Tree};
use crate::report::write::text::Append;

/// The members have the whole command line.
const MAX_TITLE: usize = 256;

pub struct Lifetime<'a> {
    tree: &'a Tree,
    process: &'a Process,
}

impl Tree {
    pub fn lifetimes(&self) -> impl Iterator<Item = Lifetime<'_>> {
        let tree = self;
        (self.processes.iter()).map(move |process| Lifetime { tree, process })
    }

    /// How many processes did not fit.
    pub fn left_out(&self) -> u64 {
        self.left_out
    }
}

impl Lifetime<'_> {
    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    pub fn comm(&self) -> &[u8] {
        &self.process.comm
    }

    /// `None` if it was found running.
    pub fn start(&self) -> Option<u64> {
        self.process.start
    }

    pub fn end(&self) -> Option<u64> {
        Some(self.process.end?.0)
    }

    /// Its last command line, or else its name in brackets.
    pub fn title(&self) -> String {
        let mut title = Vec::new();
        match self.process.commands.last() {
            Some(command) => self.tree.write_command(command, &mut title),
            None => _ = (title.text("[").escaped(self.comm(), &self.tree.style)).text("]"),
        }
        let title = String::from_utf8_lossy(&title);
        match title.char_indices().nth(MAX_TITLE) {
            Some((end, _)) => format!("{}...", &title[..end]),
            None => title.into(),
        }
    }

    pub fn write_members(&self, object: &mut Object) {
        let parent = Some(self.process.parent_pid).filter(|&pid| pid != 0);
        object.member("ppid").nullable(parent, Value::number);
        self.tree.write_history(self.process, object);
    }
}
