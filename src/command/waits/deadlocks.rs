//! Finds the cycles of threads that only each other could wake.
//!
//! Threads, lists of waits, lists of holders and processes are the nodes of a graph, with an edge to
//! whatever could wake each. A node is free if something outside the graph could wake it, or a free node
//! could. The deadlocks are the cycles among the rest.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{Deadlock, Holder, Snapshot, State, Wait, identity};
use super::parallel::in_shares;
use super::snapshot;
use super::survey::Survey;

/// The threads were seen one by one, so a cycle may never have been whole. It has been, if the holders
/// are found again, and none of its threads has run from its first glimpse until after that.
pub fn confirmed(first: &Snapshot) -> Vec<Deadlock> {
    let mut deadlocks = find(first);
    let members = deadlocks.iter().flat_map(|deadlock| &deadlock.tids);
    let members: Vec<_> = members.map(|tid| &first.threads[tid].seen).collect();
    let tasks: Vec<_> = members.iter().map(|seen| seen.task).collect();
    let known = members.iter().map(|&seen| (seen.task.tid, seen.clone()));
    let again = find(&snapshot::take(
        &mut Survey::default(),
        &tasks,
        known.collect(),
    ));
    let again: FxHashSet<_> = again.into_iter().map(|deadlock| deadlock.tids).collect();
    let moved = in_shares(&members, |share| {
        let moved = share.iter().filter(|seen| !seen.still_holds());
        moved.map(|seen| seen.task.tid).collect()
    });
    let moved = FxHashSet::from_iter(moved);
    deadlocks.retain(|Deadlock { tids, .. }| {
        again.contains(tids) && !tids.iter().any(|tid| moved.contains(tid))
    });
    deadlocks
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Thread(u32),
    Waits(&'a Rc<[Wait]>),
    Holders(&'a Rc<[Holder]>),
    Process(&'a Holder),
}

impl<'a> Node<'a> {
    fn key(self) -> (u8, usize) {
        match self {
            Node::Thread(tid) => (0, tid as usize),
            Node::Waits(list) => (1, identity(list)),
            Node::Holders(list) => (2, identity(list)),
            Node::Process(holder) => (3, holder.pid as usize),
        }
    }

    /// All that could wake it, or nothing if it is free.
    fn wakers(self, snapshot: &'a Snapshot) -> Vec<Node<'a>> {
        match self {
            Node::Thread(tid) => {
                let thread = snapshot.threads.get(&tid);
                let stuck = thread
                    .filter(|it| it.seen.stat.state == State::Sleeping && !it.blocked.has_timeout);
                Vec::from_iter(stuck.map(|thread| Node::Waits(&thread.blocked.waits)))
            }
            Node::Waits(waits) if waits.iter().any(|wait| wait.can_end_otherwise) => Vec::new(),
            Node::Waits(waits) => waits
                .iter()
                .map(|wait| Node::Holders(&wait.holders))
                .collect(),
            Node::Holders(holders) => {
                let node =
                    |holder: &'a Holder| holder.tid.map_or(Node::Process(holder), Node::Thread);
                holders.iter().map(node).collect()
            }
            Node::Process(holder) => snapshot
                .threads_of(holder)
                .iter()
                .map(|&tid| Node::Thread(tid))
                .collect(),
        }
    }

    fn is_doubtful(self) -> bool {
        match self {
            Node::Waits(waits) => waits
                .iter()
                .any(|wait| wait.is_guess || wait.may_lack_holders),
            Node::Holders(holders) => holders.iter().any(|holder| holder.is_guess),
            Node::Thread(_) | Node::Process(_) => false,
        }
    }
}

fn find(snapshot: &Snapshot) -> Vec<Deadlock> {
    let mut nodes: Vec<_> = snapshot
        .order
        .iter()
        .map(|&tid| Node::Thread(tid))
        .collect();
    let mut numbers: FxHashMap<_, _> = nodes.iter().map(|node| node.key()).zip(0..).collect();
    let mut edges: Vec<Vec<usize>> = Vec::new();
    while let Some(node) = nodes.get(edges.len()) {
        let wakers = node.wakers(snapshot).into_iter().map(|waker| {
            *numbers.entry(waker.key()).or_insert_with(|| {
                nodes.push(waker);
                nodes.len() - 1
            })
        });
        edges.push(wakers.collect());
    }
    let deadlock = |cycle: Vec<usize>| {
        let mut tids = Vec::from_iter(cycle.iter().filter_map(|&number| match nodes[number] {
            Node::Thread(tid) => Some(tid),
            _ => None,
        }));
        tids.sort_unstable();
        let is_guess = cycle.iter().any(|&number| nodes[number].is_doubtful());
        Deadlock { tids, is_guess }
    };
    let mut deadlocks: Vec<_> = closed_cycles(&edges).into_iter().map(deadlock).collect();
    deadlocks.sort_unstable_by(|one, other| one.tids.cmp(&other.tids));
    deadlocks
}

/// The strongly connected sets of several nodes, from which no path leads to a node without edges.
/// This is Kosaraju's algorithm, with no recursion, as a chain may have thousands of threads.
fn closed_cycles(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&to| reversed[to].push(from));
    }
    let mut is_taken = vec![false; edges.len()];
    for end in (0..edges.len()).filter(|&node| edges[node].is_empty()) {
        take_reachable(&reversed, end, &mut is_taken);
    }
    let mut is_visited = is_taken.clone();
    let finished = (0..edges.len()).flat_map(|start| take_reachable(edges, start, &mut is_visited));
    let finished: Vec<_> = finished.collect();
    let sets = finished
        .iter()
        .rev()
        .map(|&start| take_reachable(&reversed, start, &mut is_taken));
    sets.filter(|set| set.len() > 1).collect()
}

/// The nodes that `start` leads to and that were not yet taken, each after all that it leads to.
fn take_reachable(edges: &[Vec<usize>], start: usize, is_taken: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut is_taken[start], true) {
        path.push((start, edges[start].iter()));
    }
    while let Some((node, rest)) = path.last_mut() {
        match rest.find(|&&next| !is_taken[next]) {
            Some(&next) => {
                is_taken[next] = true;
                path.push((next, edges[next].iter()));
            }
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
    finished
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycles(edges: &[&[usize]]) -> Vec<Vec<usize>> {
        let mut cycles = closed_cycles(&Vec::from_iter(edges.iter().map(|it| it.to_vec())));
        cycles.iter_mut().for_each(|cycle| cycle.sort_unstable());
        cycles.sort();
        cycles
    }

    #[test]
    fn a_cycle_counts_only_if_nothing_free_can_wake_it() {
        assert_eq!(cycles(&[&[1], &[2], &[1]]), [[1, 2]]);
        assert!(cycles(&[&[1], &[0, 2], &[]]).is_empty());
        assert_eq!(cycles(&[&[1], &[0, 2], &[3], &[2]]), [[0, 1], [2, 3]]);
    }

    #[test]
    fn a_long_cycle_needs_no_deep_stack() {
        let ring: Vec<_> = (0..100_000)
            .map(|node| vec![(node + 1) % 100_000])
            .collect();
        assert_eq!(closed_cycles(&ring)[0].len(), 100_000);
    }
}
