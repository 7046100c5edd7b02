//! Rows by key, in bounded memory.

use std::mem::take;

use rustc_hash::FxHashMap;

use super::stats::{Room, Stats};
use crate::timeline::CallEvent;
use crate::wire::tally::Tally;

const MAX_ROWS: usize = 200_000;
const MAX_KEY_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Table {
    indexes: FxHashMap<Box<[u8]>, usize>,
    rows: Vec<Stats>,
    key_bytes: usize,
    room: Room,
    /// The calls of every key that came once the table was full.
    pub overflow: Stats,
}

impl Table {
    pub fn add(&mut self, key: &[u8], event: &CallEvent) {
        let (row, room) = self.row_and_room(key);
        row.add(event, room);
    }

    pub fn add_tally(&mut self, key: &[u8], tally: &Tally) {
        let (row, room) = self.row_and_room(key);
        row.add_tally(tally, room);
    }

    pub fn row(&mut self, key: &[u8]) -> &mut Stats {
        self.row_and_room(key).0
    }

    #[inline]
    fn row_and_room(&mut self, key: &[u8]) -> (&mut Stats, &mut Room) {
        let row = if let Some(&index) = self.indexes.get(key) {
            &mut self.rows[index]
        } else if self.rows.len() == MAX_ROWS || self.key_bytes + key.len() > MAX_KEY_BYTES {
            &mut self.overflow
        } else {
            self.key_bytes += key.len();
            self.indexes.insert(key.into(), self.rows.len());
            self.rows.push_mut(Stats::default())
        };
        (row, &mut self.room)
    }

    /// Takes out every row but the overflow.
    pub fn take_rows(&mut self) -> impl Iterator<Item = (Box<[u8]>, Stats)> + use<> {
        self.key_bytes = 0;
        let mut rows = take(&mut self.rows);
        let indexes = take(&mut self.indexes).into_iter();
        indexes.map(move |(key, index)| (key, take(&mut rows[index])))
    }

    pub fn lacks_detail(&self) -> bool {
        self.room.has_run_out()
    }

    /// In the order of their keys.
    pub fn rows(&self) -> Vec<(&[u8], &Stats)> {
        let rows = self
            .indexes
            .iter()
            .map(|(key, &index)| (&**key, &self.rows[index]));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by_key(|row| row.0);
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_still_counts_every_call() {
        let mut table = Table::default();
        for key in (0..MAX_ROWS + 7).chain([0]) {
            table.row(&key.to_be_bytes()).calls += 1;
        }
        let rows = table.rows();
        assert_eq!(
            (rows.len(), rows[0].1.calls, table.overflow.calls),
            (MAX_ROWS, 2, 7)
        );
    }
}
