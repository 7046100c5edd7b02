//! Names for code that a process compiled while running, from the files that it writes for perf.

mod dump;
mod lines;
mod perf_map;
mod unflushed;

use std::cell::RefCell;
use std::rc::Rc;

use super::files::Root;
use super::frame::{Source, text};
pub(super) use dump::JitDump;
use perf_map::PerfMap;
pub(super) use unflushed::StdioBuffers;

/// A forked child runs its parent's code, so it shares its parent's files until it has its own.
pub(super) struct Jit {
    dump: Option<Rc<RefCell<JitDump>>>,
    map: Rc<RefCell<PerfMap>>,
    inherited_map: Option<Rc<RefCell<PerfMap>>>,
}

impl Jit {
    pub(super) fn new(inner_pid: u32, started: u64, parent: Option<&Self>) -> Self {
        Self {
            dump: parent.and_then(|parent| parent.dump.clone()),
            map: Rc::new(RefCell::new(PerfMap::new(inner_pid, started))),
            inherited_map: parent.map(|parent| parent.map.clone()),
        }
    }

    pub(super) fn set_dump(&mut self, dump: JitDump) {
        self.dump = Some(Rc::new(RefCell::new(dump)));
    }

    /// What was at `address` at `time`.
    pub(super) fn source(&self, address: u64, time: u64, root: Option<&Root>) -> Option<Source> {
        let dumped = self
            .dump
            .as_ref()
            .and_then(|dump| dump.borrow_mut().source(address, time));
        let mut maps = std::iter::once(&self.map).chain(&self.inherited_map);
        dumped.or_else(|| maps.find_map(|map| map.borrow_mut().source(address, time, root)))
    }
}

/// V8 writes `JS:~name file:line:column`, with the place where the function begins. Any other
/// name stays whole.
fn describe(name: &[u8]) -> Source {
    let name = String::from_utf8_lossy(name);
    let v8 = || {
        let (tag, rest) = name.split_once(':')?;
        [
            "JS",
            "LazyCompile",
            "Function",
            "Script",
            "Eval",
            "InterpretedFunction",
        ]
        .contains(&tag)
        .then_some(())?;
        let rest = rest.trim_start_matches(['~', '^', '+', '*']);
        // Both a function's name ("get size") and a path may hold spaces.
        let space = [" /", " file:", " node:"]
            .iter()
            .filter_map(|start| rest.find(start))
            .min()
            .or_else(|| rest.rfind(' '))?;
        let mut place = rest[space + 1..].rsplitn(3, ':');
        let (_column, line) = (
            place.next()?.parse::<u32>().ok()?,
            place.next()?.parse().ok()?,
        );
        let function = if space == 0 {
            "<anonymous>"
        } else {
            &rest[..space]
        };
        Some(Source {
            function: Some(text(function)),
            file: Some(text(place.next()?)),
            line: Some(line),
        })
    };
    v8().unwrap_or_else(|| Source {
        function: Some(text(&name)),
        ..Source::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_v8_are_taken_apart() {
        for (name, function, place) in [
            ("JS:~load /app/a.js:3:14", "load", Some(("/app/a.js", 3))),
            (
                "JS:*get size /my app/a.js:7:1",
                "get size",
                Some(("/my app/a.js", 7)),
            ),
            ("JS:^ node:fs:570:18", "<anonymous>", Some(("node:fs", 570))),
            ("Builtin:JSEntry", "Builtin:JSEntry", None),
            ("void a.B.run(int)", "void a.B.run(int)", None),
        ] {
            let source = describe(name.as_bytes());
            assert_eq!(
                (
                    source.function.as_deref(),
                    source.file.as_deref().zip(source.line)
                ),
                (Some(function), place)
            );
        }
    }
}
