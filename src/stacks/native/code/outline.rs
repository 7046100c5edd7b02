//! Where the functions in a stretch of code begin, with or without symbols.

use super::instruction::{Flow, Text};

/// After bytes that it does not know, the decoder may be out of step for this many instructions.
const OUT_OF_STEP: usize = 6;

/// Each list is sorted.
pub(super) struct Outline {
    entries: Vec<u64>,
    /// The entries that have a symbol or a call. An address that is only taken may be that of a label.
    sure_entries: Vec<u64>,
    jump_targets: Vec<u64>,
    /// The target of each jump that leaves its function, and that function's entry. The target is
    /// another function, or a part that the compiler has moved away because it seldom runs.
    far_jumps: Vec<(u64, u64)>,
}

impl Outline {
    /// To the `known` entries, this adds whatever the code calls or takes the address of.
    pub(super) fn of(text: &Text, known: Vec<u64>) -> Self {
        let (mut sure_entries, mut entries, mut jumps) = (known, Vec::new(), Vec::new());
        let (mut address, mut distrusted) = (text.start, 0);
        while let Some(instruction) = text.decode(address, None) {
            match instruction.flow {
                Flow::Invalid => distrusted = OUT_OF_STEP,
                _ if distrusted > 0 => distrusted -= 1,
                Flow::Call(target) => sure_entries.extend(target),
                Flow::Jump(target) | Flow::Branch(target) => jumps.push((target, address)),
                _ => entries.extend(instruction.mentions),
            }
            address = address.wrapping_add(instruction.length);
        }
        sure_entries.sort_unstable();
        sure_entries.dedup();
        entries.extend(&sure_entries);
        entries.retain(|&entry| text.rest(entry).is_some());
        entries.sort_unstable();
        entries.dedup();

        jumps.sort_unstable();
        let mut outline = Self {
            entries,
            sure_entries,
            jump_targets: jumps.iter().map(|&(target, _)| target).collect(),
            far_jumps: Vec::new(),
        };
        let far = jumps.into_iter().filter_map(|(target, source)| {
            let entry = outline.entry_before(source)?;
            (outline.entry_before(target) != Some(entry)).then_some((target, entry))
        });
        outline.far_jumps = far.collect();
        outline.far_jumps.dedup();
        outline
    }

    fn entry_before(&self, address: u64) -> Option<u64> {
        let count = self.entries.partition_point(|&entry| entry <= address);
        self.entries[..count].last().copied()
    }

    pub(super) fn is_entry(&self, address: u64) -> bool {
        self.entries.binary_search(&address).is_ok()
    }

    pub(super) fn is_sure_entry(&self, address: u64) -> bool {
        self.sure_entries.binary_search(&address).is_ok()
    }

    pub(super) fn is_jump_target(&self, address: u64) -> bool {
        self.jump_targets.binary_search(&address).is_ok()
    }

    pub(super) fn is_far_target(&self, address: u64) -> bool {
        self.far_jumps
            .binary_search_by_key(&address, |&(target, _)| target)
            .is_ok()
    }

    /// The entries from which a path may lead to `address`, the likeliest first.
    pub(super) fn entries_leading_to(&self, address: u64) -> impl Iterator<Item = u64> {
        let nearest = self.entry_before(address);
        let count = self
            .far_jumps
            .partition_point(|&(target, _)| target <= address);
        let jumps = self.far_jumps[..count].iter().rev();
        let since_nearest = jumps.take_while(move |&&(target, _)| Some(target) > nearest);
        nearest
            .into_iter()
            .chain(since_nearest.map(|&(_, entry)| entry))
    }
}
