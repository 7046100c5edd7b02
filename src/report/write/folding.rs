//! `--frames own`: each run of frames that are not the program's becomes one entry.

use rtrace_beauty::Style;

use super::ownership::{Owner, Rank, owner_of};
use super::text::Append;
use crate::wire::frames::{Frame, FrameKind};

/// A line names no more libraries than this.
const MAX_NAMES: usize = 4;

pub enum Entry<'a> {
    Frame(Frame<'a>),
    Folded(Run<'a>),
}

#[derive(Default)]
pub struct Run<'a> {
    pub count: usize,
    /// One of its frames is a guess, so frames may be missing here, or may be the program's own.
    pub guessed: bool,
    /// The distinct libraries, those nearest to the program's author first, and then the innermost.
    libraries: Vec<(Rank, &'a str)>,
    has_more_libraries: bool,
}

impl<'a> Run<'a> {
    fn add(&mut self, frame: &Frame, Owner { rank, name }: Owner<'a>) {
        self.count += 1;
        self.guessed |= frame.guessed;
        self.libraries
            .retain(|library| library.1 != name || library.0 >= rank);
        if self.libraries.iter().all(|library| library.1 != name) {
            let place = self.libraries.partition_point(|library| library.0 >= rank);
            self.libraries.insert(place, (rank, name));
            self.has_more_libraries |= self.libraries.len() > MAX_NAMES;
            self.libraries.truncate(MAX_NAMES);
        }
    }

    /// As in `flask, werkzeug, http, python and others`.
    pub fn write_libraries(&self, style: &Style, out: &mut Vec<u8>) {
        for (index, (_, name)) in self.libraries.iter().enumerate() {
            out.text(if index == 0 { "" } else { ", " })
                .escaped(name.as_bytes(), style);
        }
        if self.has_more_libraries {
            out.text(" and others");
        }
    }

    pub fn libraries(&self) -> impl Iterator<Item = &'a str> {
        self.libraries.iter().map(|library| library.1)
    }
}

/// A stack with no frame of the program's own shows those that come nearest, so it is never empty.
pub fn fold<'a>(frames: impl Iterator<Item = Frame<'a>>) -> Vec<Entry<'a>> {
    let owned: Vec<_> = frames.map(|frame| (frame, owner_of(&frame))).collect();
    let ranks = owned
        .iter()
        .filter(|(frame, _)| frame.kind != FrameKind::Cut);
    let ranks = ranks.map(|(_, owner)| owner.rank);
    let nearest = ranks.filter(|&rank| rank != Rank::Launcher).max();
    let least_shown = nearest.unwrap_or(Rank::Runtime).min(Rank::Launcher);
    let mut entries = Vec::new();
    for (frame, owner) in owned {
        if owner.rank >= least_shown {
            entries.push(Entry::Frame(frame));
        } else if let Some(Entry::Folded(run)) = entries.last_mut() {
            run.add(&frame, owner);
        } else {
            let mut run = Run::default();
            run.add(&frame, owner);
            entries.push(Entry::Folded(run));
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file stands for a Python frame, and `libc` for a native one.
    fn folded(files: &str) -> String {
        let frames = files.split(' ').map(|file| match file {
            "libc" => Frame {
                module: b"/lib/libc.so.6",
                ..Frame::unknown(FrameKind::Native)
            },
            "cut" => Frame::unknown(FrameKind::Cut),
            _ => Frame {
                function: b"<module>",
                file: file.as_bytes(),
                ..Frame::unknown(FrameKind::Python)
            },
        });
        let entries = fold(frames).into_iter().map(|entry| match entry {
            Entry::Frame(frame) if frame.file.is_empty() => format!("{:?}", frame.kind),
            Entry::Frame(frame) => String::from_utf8_lossy(frame.file).into(),
            Entry::Folded(run) => format!(
                "{}:{}",
                run.count,
                Vec::from_iter(run.libraries()).join(",")
            ),
        });
        entries.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_nearest_frames_that_a_stack_has_are_shown() {
        let (os, pip) = ("/lib/python3.9/os.py", "/site-packages/pip/a.py");
        for (stack, expected) in [
            (
                format!("libc {os} {pip} a.py libc libc b.py cut"),
                "3:pip,os,libc a.py 2:libc b.py Cut".into(),
            ),
            (
                format!("libc {os} {pip} /bin/pip libc"),
                format!("2:os,libc {pip} /bin/pip 1:libc"),
            ),
            (
                format!("libc {os} libc cut"),
                format!("1:libc {os} 1:libc Cut"),
            ),
            ("libc libc".into(), "Native Native".into()),
        ] {
            assert_eq!(folded(&stack), expected);
        }
    }
}
