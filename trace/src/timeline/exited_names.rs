//! The names of the last processes to exit, since `wait` returns a pid that the kernel has forgotten.

use std::collections::VecDeque;

use crate::wire::InnerIds;

pub const REMEMBERED_NAMES: usize = 4096;

#[derive(Default)]
pub struct ExitedNames(VecDeque<(InnerIds, [u8; 16])>);

impl ExitedNames {
    pub fn add(&mut self, ids: InnerIds, comm: [u8; 16]) {
        self.0.truncate(REMEMBERED_NAMES - 1);
        self.0.push_front((ids, comm));
    }

    pub fn name(&self, pid_ns: u32, pid: u32) -> Option<[u8; 16]> {
        self.0
            .iter()
            .find(|(ids, _)| ids.pid_ns == pid_ns && ids.pid == pid)
            .map(|(_, comm)| *comm)
    }
}
