//! The differences between two runs, with the likely causes first.

use super::action::{Outcome, Role, verb};
use super::pairing::{Pair, pair};
use super::run::{Fact, Run};

/// One kind of call at one pair of places, whose outcomes differ.
pub struct Difference<'a> {
    /// The fact that shows it best, and its run.
    pub example: (&'a Fact, &'a Run),
    /// For each run, in the order in which they came. Empty if it made no such call there.
    pub outcomes: [Vec<Outcome>; 2],
}

/// A fact, where it sorts beside the others of its kind and place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    pair: Pair,
    role: Role,
    verb: &'static str,
    side: u8,
    index: u32,
}

struct Found<'a> {
    difference: Difference<'a>,
    /// Both runs asked the same of something that they had not made, and got different answers.
    is_cause: bool,
    /// For each run, the first of its facts that the other lacks.
    firsts: [Option<u32>; 2],
}

/// Causes come first. Apart from that, the order is that in which the differences appeared.
pub fn differences(runs: [&Run; 2]) -> Vec<Difference<'_>> {
    let pairing = pair(runs);
    let mut entries = Vec::with_capacity(runs[0].facts.len() + runs[1].facts.len());
    for (side, run) in runs.iter().enumerate() {
        let facts = (0..).zip(&run.facts);
        let compared = facts.filter(|it| !pairing.approaches[side].contains(&it.1.place));
        entries.extend(compared.map(|(index, fact)| Entry {
            pair: pairing.pairs[side][fact.place as usize],
            role: fact.role,
            verb: verb(fact.name),
            side: side as u8,
            index,
        }));
    }
    let entries = sorted(entries);

    // Progress through a run is measured by the facts that both have, so that the two can be merged.
    let mut progress = runs.map(|run| vec![0_u32; run.facts.len()]);
    let mut all = Vec::new();
    for at_place in entries.chunk_by(|a, b| a.pair == b.pair) {
        let is_new_in = |side: u8| {
            let mut own = at_place.iter().filter(|it| it.side == side);
            own.any(|it| {
                runs[usize::from(side)]
                    .places
                    .get(fact(runs, it).place)
                    .is_new()
            })
        };
        let is_made_by_both = is_new_in(0) && is_new_in(1);
        for alike in at_place.chunk_by(|a, b| (a.role, a.verb) == (b.role, b.verb)) {
            let sides: [_; 2] = alike
                .split_at(alike.partition_point(|it| it.side == 0))
                .into();
            match compare(runs, sides, is_made_by_both) {
                Some(found) => all.push(found),
                None => {
                    for (a, b) in sides[0].iter().zip(sides[1]) {
                        (progress[0][a.index as usize], progress[1][b.index as usize]) = (1, 1);
                    }
                }
            }
        }
    }
    for shared in &mut progress {
        (1..shared.len()).for_each(|index| shared[index] += shared[index - 1]);
    }
    // Where they part, what the run that worked did next says more than how the other one failed.
    let leader = usize::from(runs[1].has_succeeded && !runs[0].has_succeeded);
    all.sort_by_cached_key(|found| {
        let position = |side: usize| {
            let first = found.firsts[side]?;
            Some((progress[side][first as usize], side != leader, first))
        };
        (!found.is_cause, (0..2).filter_map(position).min())
    });
    all.into_iter().map(|found| found.difference).collect()
}

/// Pairs are small numbers, and each has few entries, so counting them sorts in linear time.
fn sorted(entries: Vec<Entry>) -> Vec<Entry> {
    let pairs = entries.iter().map(|it| it.pair as usize + 1).max();
    let mut ends = vec![0_u32; pairs.unwrap_or(0)];
    entries.iter().for_each(|it| ends[it.pair as usize] += 1);
    (1..ends.len()).for_each(|pair| ends[pair] += ends[pair - 1]);
    let mut sorted = entries.clone();
    for entry in entries.into_iter().rev() {
        ends[entry.pair as usize] -= 1;
        sorted[ends[entry.pair as usize] as usize] = entry;
    }
    for at_place in sorted.chunk_by_mut(|a, b| a.pair == b.pair) {
        at_place.sort_unstable();
    }
    sorted
}

fn fact<'a>(runs: [&'a Run; 2], entry: &Entry) -> &'a Fact {
    &runs[usize::from(entry.side)].facts[entry.index as usize]
}

fn distinct_outcomes(runs: [&Run; 2], entries: &[Entry]) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for outcome in entries.iter().map(|entry| fact(runs, entry).outcome) {
        if !outcomes.contains(&outcome) {
            outcomes.push(outcome);
        }
    }
    if !outcomes.iter().all(|outcome| outcome.is_provisional()) {
        outcomes.retain(|outcome| !outcome.is_provisional());
    }
    outcomes
}

fn compare<'a>(
    runs: [&'a Run; 2],
    sides: [&[Entry]; 2],
    is_made_by_both: bool,
) -> Option<Found<'a>> {
    let Entry { role, verb, .. } = *sides[0].first().or(sides[1].first())?;
    let is_in_both = sides.iter().all(|side| !side.is_empty());
    // That only one run used a file or a program shows where it opened or executed that.
    if !is_in_both && matches!(role, Role::Descriptor | Role::Lock | Role::Program) {
        return None;
    }
    let outcomes = sides.map(|entries| distinct_outcomes(runs, entries));
    // Whether a task looks before or after another has made a file is a matter of their order.
    let may_race = is_made_by_both
        && role == Role::Named
        && matches!(
            verb,
            "stat" | "access" | "readlink" | "open" | "mkdir" | "chdir"
        );
    let by_order = [
        Outcome::Succeeded,
        Outcome::failed(libc::ENOENT),
        Outcome::failed(libc::EEXIST),
    ];
    let firsts = [0, 1].map(|side| {
        sides[side].iter().find(|entry| {
            let outcome = &fact(runs, entry).outcome;
            outcomes[side].contains(outcome)
                && !outcomes[1 - side].contains(outcome)
                && !(may_race && by_order.contains(outcome))
        })
    });
    let is_failure = |entry: &&&Entry| fact(runs, entry).outcome != Outcome::Succeeded;
    let mut shown = firsts.iter().flatten();
    let example = *shown.clone().rfind(is_failure).or(shown.next())?;
    let is_cause = is_in_both
        && role != Role::Program
        && outcomes[0][0] != outcomes[1][0]
        && (role == Role::Lock
            || sides
                .iter()
                .all(|side| !fact(runs, &side[0]).is_after_creation));
    Some(Found {
        difference: Difference {
            example: (fact(runs, example), runs[usize::from(example.side)]),
            outcomes,
        },
        is_cause,
        firsts: firsts.map(|first| Some(first?.index)),
    })
}
