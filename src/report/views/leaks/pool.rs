//! Values that many descriptors share, in bounded memory.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashSet;

/// What nothing refers to is dropped at this many bytes, or at twice as many as were left before.
const FEWEST_BYTES_SWEPT: usize = 1 << 20;
/// A pool is full once a sweep has left more than this.
const MOST_BYTES: usize = 256 << 20;
/// About what a value takes in the set and in the allocator.
const OVERHEAD: usize = 96;

pub struct Pool<T> {
    values: FxHashSet<Rc<T>>,
    length_of: fn(&T) -> usize,
    bytes: usize,
    sweep_at: usize,
    /// It takes no new value from then on.
    pub has_overflowed: bool,
}

impl<T: Eq + Hash> Pool<T> {
    pub fn new(length_of: fn(&T) -> usize) -> Pool<T> {
        Pool {
            values: FxHashSet::default(),
            length_of,
            bytes: 0,
            sweep_at: FEWEST_BYTES_SWEPT,
            has_overflowed: false,
        }
    }

    /// `None` if it is new, and there is no room.
    pub fn share(&mut self, value: T) -> Option<Rc<T>> {
        if let Some(known) = self.values.get(&value) {
            return Some(known.clone());
        }
        let length_of = self.length_of;
        let size = |value: &T| OVERHEAD + length_of(value);
        if self.bytes >= self.sweep_at {
            self.values.retain(|it| Rc::strong_count(it) > 1);
            self.bytes = self.values.iter().map(|it| size(it)).sum();
            self.sweep_at = FEWEST_BYTES_SWEPT.max(2 * self.bytes);
            self.has_overflowed = self.bytes > MOST_BYTES;
        }
        if self.has_overflowed {
            return None;
        }
        self.bytes += size(&value);
        let value = Rc::new(value);
        self.values.insert(value.clone());
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_held_fills_it() {
        let mut pool = Pool::<u32>::new(|_| 1 << 20);
        assert!((0..1000).all(|value| pool.share(value).is_some()));
        let held = Vec::from_iter((0..1000).map_while(|value| pool.share(value)));
        assert!(pool.has_overflowed && (256..=513).contains(&held.len()));
        assert_eq!(pool.share(0), Some(Rc::new(0)));
    }
}
