//! Reads a binary's machine code, to unwind through functions that no table describes.

mod arm64;
mod callees;
mod instruction;
mod outline;
mod paths;
mod state;
#[cfg(test)]
mod tests;
mod x86;

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::registers::Abi;
use super::signal_frame;
use instruction::Text;
use outline::Outline;
use paths::Paths;

pub(in crate::stacks) use paths::Finding;

/// Code is read in parts of this size, with a margin for the functions that cross their ends.
const PART: u64 = 1 << 20;
const MARGIN: u64 = PART / 2;
/// The windows of all binaries together hold no more code than this.
const MAX_KEPT_SIZE: usize = 64 << 20;

thread_local! {
    /// These keep the windows alive, the newest last.
    static KEPT: RefCell<VecDeque<Rc<Window>>> = RefCell::default();
}

fn keep(window: Rc<Window>) {
    KEPT.with_borrow_mut(|kept| {
        kept.push_back(window);
        let mut size: usize = kept.iter().map(|window| window.size()).sum();
        while size > MAX_KEPT_SIZE
            && let Some(oldest) = kept.pop_front()
        {
            size -= oldest.size();
        }
    });
}

/// A part of a binary's code, with its margins.
pub(super) struct Window {
    text: Text,
    outline: OnceCell<Outline>,
}

impl Window {
    /// A tiny window counts as more, so that their number has a limit too.
    fn size(&self) -> usize {
        self.text.bytes.len().max(64 << 10)
    }

    pub(super) fn is_after_call(&self, address: u64) -> bool {
        self.text.call_before(address).is_some()
    }

    pub(super) fn is_signal_trampoline(&self, address: u64) -> bool {
        let Text { abi, start, bytes } = &self.text;
        bytes
            .split_at_checked(address.wrapping_sub(*start) as usize)
            .is_some_and(|(before, after)| signal_frame::is_at_trampoline(abi, before, after))
    }

    /// How to unwind from `address`, which is a return address if `is_return`. `entries` lists the
    /// functions that are known to begin in a range.
    pub(super) fn find_caller(
        &self,
        address: u64,
        is_return: bool,
        entries: impl FnOnce(Range<u64>) -> Vec<u64>,
    ) -> Option<Finding> {
        let text = &self.text;
        let range = text.start..text.start.saturating_add(text.bytes.len() as u64);
        let outline = self
            .outline
            .get_or_init(|| Outline::of(text, entries(range)));
        Paths::new(text, outline).find(address, is_return)
    }
}

/// One binary's windows, by the number of their part.
#[derive(Default)]
pub(super) struct Windows(RefCell<Vec<(u64, Weak<Window>)>>);

impl Windows {
    /// The window around `address`, which lies in `segment`. `read` gives the bytes of a range.
    pub(super) fn around(
        &self,
        abi: &'static Abi,
        address: u64,
        segment: Range<u64>,
        read: impl FnOnce(Range<u64>) -> Option<Vec<u8>>,
    ) -> Option<Rc<Window>> {
        let mut windows = self.0.borrow_mut();
        let part = address - address % PART;
        let start = part.saturating_sub(MARGIN).max(segment.start);
        let end = part.saturating_add(PART + MARGIN).min(segment.end);
        let of_part = windows.iter().filter(|(number, _)| *number == part);
        let mut alive = of_part.filter_map(|(_, window)| window.upgrade());
        if let Some(window) = alive.find(|window| window.text.start == start) {
            return Some(window);
        }
        let bytes = read(start..end)?;
        let window = Rc::new(Window {
            text: Text { abi, start, bytes },
            outline: OnceCell::new(),
        });
        windows.retain(|(_, window)| window.strong_count() > 0);
        windows.push((part, Rc::downgrade(&window)));
        keep(window.clone());
        Some(window)
    }
}
