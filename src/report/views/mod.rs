//! The forms of output. A new one is a module here with a [`ViewKind`], and a line in [`VIEWS`].

mod as_strace;
mod folded;
mod json_lines;
mod leaks;
mod lines;
mod perfetto;
mod run_times;
mod signals_and_exits;
mod sorted;
mod summary;
mod tree;
mod unfinished;

use super::Options;
use super::late_names::LateNames;
use super::needs::Needs;
use super::write::buffer::Output;
use crate::timeline::Event;
use crate::wire::{Loss, StreamInfo};

/// In the order in which they print.
const VIEWS: [ViewKind; 10] = [
    lines::VIEW,
    json_lines::VIEW,
    perfetto::VIEW,
    folded::VIEW,
    summary::VIEW,
    run_times::VIEW,
    tree::VIEW,
    leaks::VIEW,
    as_strace::lines::VIEW,
    as_strace::table::VIEW,
];

/// What is known of a view before any record has come.
pub struct ViewKind {
    pub is_chosen: fn(&Options) -> bool,
    pub needs: fn(&Options) -> Needs,
    /// Makes the view, which may append an opening to the output.
    pub start: fn(&Options, &StreamInfo, &mut Vec<u8>) -> Box<dyn View>,
}

/// One form of output. It appends whole lines only.
pub trait View {
    fn event(&mut self, event: &Event, out: &mut Vec<u8>);

    /// Takes an event that is not shown, which may end a call that was shown while in progress.
    fn pass_over(&mut self, _event: &Event) {}

    /// Called once, before `finish`, with any names that came after their frames.
    fn name_late(&mut self, _names: &LateNames) {}

    /// Gives up what it holds back, and writes to any output of its own.
    fn flush(&mut self, _out: &mut Vec<u8>) -> std::io::Result<()> {
        Ok(())
    }

    /// Says what could not be said before the end. `loss` is that of the whole stream.
    fn finish(&mut self, _loss: Loss, _out: &mut Output) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn chosen(options: &Options) -> impl Iterator<Item = ViewKind> {
    VIEWS.into_iter().filter(|view| (view.is_chosen)(options))
}
