//! Puts the frames of several interpreters in the order of the thread's stack.
//!
//! A thread has a state in each interpreter that it has entered, and nothing links those states. So
//! where a process has several interpreters, the walk sends each state's frames after a mark.

use std::borrow::Cow;
use std::ops::Range;

use super::EVALUATION_LOOP;
use crate::stacks::native::stack_memory::StackMemory;
use crate::stacks::records::{ANCHOR_NEW_STATE, ANCHOR_UNKNOWN, PythonFrame, RawStack, state_kind};
use crate::stacks::unwinder::NativeFrame;

/// The thread's own Python frames, innermost first.
pub(in crate::stacks) fn in_stack_order<'a>(
    stack: &RawStack<'a>,
    natives: &[NativeFrame],
) -> Cow<'a, [PythonFrame]> {
    let is_mark = |frame: &PythonFrame| frame.anchor == ANCHOR_NEW_STATE;
    let Some(first) = stack.python.first().filter(|frame| is_mark(frame)) else {
        return stack.python.into();
    };
    let states = stack.python.chunk_by(|_, next| !is_mark(next));
    let states = states.map(|state| (state[0].offset, &state[1..]));
    match first.offset {
        state_kind::ANCHORED => by_anchors(states.map(|(_, frames)| frames)).into(),
        _ => by_objects(states, &words_of_loops(stack, natives)).into(),
    }
}

fn by_anchors<'a>(states: impl Iterator<Item = &'a [PythonFrame]>) -> Vec<PythonFrame> {
    let mut runs = Vec::new();
    for frames in states {
        // A run that was cut has no anchor, and stays behind the one before it.
        let mut place = 0;
        for run in frames.split_inclusive(|frame| frame.anchor != 0) {
            place = place.max(run[run.len() - 1].anchor);
            runs.push((place, run));
        }
    }
    runs.sort_by_key(|&(place, _)| place);
    runs.into_iter().flat_map(|(_, run)| run).copied().collect()
}

/// Python 3.9 has no anchors. But each frame object has an evaluation loop of its own, whose caller
/// keeps the object's address, to free it afterwards. `loops` has the stack's words around each loop.
fn by_objects<'a>(
    states: impl Iterator<Item = (i64, &'a [PythonFrame])>,
    loops: &[&[[u8; 8]]],
) -> Vec<PythonFrame> {
    let place_of = |frames: &[PythonFrame]| {
        let start = (0..loops.len()).find(|&start| {
            let mut pairs = frames.iter().zip(&loops[start..]);
            pairs.all(|(frame, words)| words.contains(&frame.anchor.to_ne_bytes()))
        })?;
        Some(start..start + frames.len())
    };
    let placed = states.map(|(kind, frames)| (kind, place_of(frames), frames));
    let (mut own, unsure): (Vec<_>, Vec<_>) = placed.partition(|state| state.0 == state_kind::OWN);
    for state in unsure {
        // A word that is left over from an earlier call must not take a loop from its true frame.
        let overlap = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
        let mut taken = own.iter().filter_map(|other| other.1.as_ref());
        if (state.1.as_ref()).is_some_and(|place| !taken.any(|other| overlap(place, other))) {
            own.push(state);
        }
    }
    own.sort_by_key(|(_, place, _)| place.as_ref().map_or(usize::MAX, |place| place.start));
    let frames = own.into_iter().flat_map(|(.., frames)| frames);
    frames
        .map(|&frame| PythonFrame {
            anchor: ANCHOR_UNKNOWN,
            ..frame
        })
        .collect()
}

/// For each evaluation loop whose caller's frame was copied too, the words of both frames.
fn words_of_loops<'a>(stack: &RawStack<'a>, natives: &[NativeFrame]) -> Vec<&'a [[u8; 8]]> {
    let (start, bytes) = StackMemory::of(stack).pieces[0];
    let offset = |frame: &NativeFrame| usize::try_from(frame.sp.checked_sub(start)?).ok();
    let is_loop = |name: &str| name.starts_with(EVALUATION_LOOP);
    natives
        .windows(3)
        .filter(|frames| frames[0].function().is_some_and(is_loop))
        .map_while(|frames| bytes.get(offset(&frames[0])?..offset(&frames[2])?))
        .map(|bytes| bytes.as_chunks().0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(list: &[(u64, u64)]) -> Vec<PythonFrame> {
        let frame = |&(code, anchor)| PythonFrame {
            code,
            anchor,
            offset: 0,
        };
        list.iter().map(frame).collect()
    }

    fn codes(frames: &[PythonFrame]) -> Vec<u64> {
        frames.iter().map(|frame| frame.code).collect()
    }

    #[test]
    fn runs_of_two_interpreters_may_alternate() {
        let main = frames(&[(1, 0), (2, 100), (4, 300), (5, 0)]);
        let second = frames(&[(3, 200)]);
        let ordered = by_anchors([&second[..], &main].into_iter());
        assert_eq!(codes(&ordered), [1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_borrowed_state_counts_only_if_its_frames_are_on_the_stack() {
        let words = [[0x10, 0], [0x20, 0], [0x30, 0x50]].map(|words| words.map(u64::to_ne_bytes));
        let main = frames(&[(3, 0x30)]);
        let borrowed = frames(&[(1, 0x10), (2, 0x20)]);
        let (foreign, left_over) = (frames(&[(4, 0x10), (6, 0x40)]), frames(&[(5, 0x50)]));
        let states = [
            (state_kind::UNSURE, &foreign[..]),
            (state_kind::UNSURE, &left_over),
            (state_kind::OWN, &main),
            (state_kind::UNSURE, &borrowed),
        ];
        let loops = words.each_ref().map(|words| &words[..]);
        assert_eq!(codes(&by_objects(states.into_iter(), &loops)), [1, 2, 3]);
    }
}
