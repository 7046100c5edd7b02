//! Which places of two runs are the same.
//!
//! Places pair by name, from the roots down. A temporary name that the other run lacks joins all the
//! others of its directory, so `/tmp/ccA1b2.s` pairs with `/tmp/ccZ9y8.s`, and what lies beneath two
//! temporary directories pairs by name again.

use rustc_hash::FxHashMap;

use super::places::{ADDRESSES, FILES, PlaceId, Places};
use super::run::Run;

/// The places of both runs that count as one.
pub type Pair = u32;

const START: Pair = 2;

pub struct Pairing {
    /// For each run, the pair of each place.
    pub pairs: [Vec<Pair>; 2],
    /// For each run, the directories that only lead to where it started, if the runs started apart.
    pub approaches: [Vec<PlaceId>; 2],
}

/// Which runs have a name in a directory, and whether each of those took it for an id.
#[derive(Clone, Copy)]
struct Sightings {
    runs: [bool; 2],
    is_id: bool,
    pair: Option<Pair>,
}

pub fn pair(runs: [&Run; 2]) -> Pairing {
    let starts = separate_starts(runs);
    let mut pairs = runs.map(|run| vec![0; run.places.all.len()]);
    let mut levels: Vec<Vec<(usize, PlaceId)>> = Vec::new();
    for (side, run) in runs.iter().enumerate() {
        let mut depths = vec![0_u32; run.places.all.len()];
        for (id, place) in (0..).zip(&run.places.all) {
            if id == FILES || id == ADDRESSES {
                pairs[side][id as usize] = id;
            } else if starts.is_some_and(|starts| starts[side] == id) {
                pairs[side][id as usize] = START;
            } else {
                let level = depths[place.parent() as usize];
                depths[id as usize] = level + 1;
                levels.resize_with(levels.len().max(level as usize + 1), Vec::new);
                levels[level as usize].push((side, id));
            }
        }
    }
    let mut last_pair = START;
    for level in levels {
        pair_level(runs, &level, &mut pairs, &mut last_pair);
    }
    let approaches = [0, 1].map(|side| {
        let ancestry = starts
            .iter()
            .flat_map(|it| runs[side].places.ancestry(it[side]));
        ancestry.skip(1).collect()
    });
    Pairing { pairs, approaches }
}

/// Two copies of a project pair, unless either run also looked into the other's copy.
fn separate_starts(runs: [&Run; 2]) -> Option<[PlaceId; 2]> {
    let starts = [runs[0].start_directory?, runs[1].start_directory?];
    let is_known_to_other = |side: usize| {
        let mut path = Vec::new();
        runs[side].places.write(starts[side], &mut path);
        runs[1 - side].places.find_file(&path).is_some()
    };
    (!is_known_to_other(0) && !is_known_to_other(1)).then_some(starts)
}

/// The parents of `level` have their pairs already.
fn pair_level(
    runs: [&Run; 2],
    level: &[(usize, PlaceId)],
    pairs: &mut [Vec<Pair>; 2],
    last_pair: &mut Pair,
) {
    let mut new_pair = || {
        *last_pair += 1;
        *last_pair
    };
    let mut named: FxHashMap<(Pair, &[u8]), Sightings> = FxHashMap::default();
    for &(side, id) in level {
        let place = runs[side].places.get(id);
        let key = (pairs[side][place.parent() as usize], place.name());
        let sightings = named.entry(key).or_insert(Sightings {
            runs: [false; 2],
            is_id: true,
            pair: None,
        });
        sightings.runs[side] = true;
        sightings.is_id &= place.has_id_in_name;
    }
    // By what follows the temporary part of the name.
    let mut nameless: FxHashMap<(Pair, &[u8]), Pair> = FxHashMap::default();
    for &(side, id) in level {
        let places = &runs[side].places;
        let (place, name) = (places.get(id), places.get(id).name());
        let parent = pairs[side][place.parent() as usize];
        let is_lone = |name| {
            named
                .get(&(parent, name))
                .is_some_and(|it| it.runs != [true; 2])
        };
        let ending = if is_lone(name) {
            ending_after_temporary(places, id, is_lone)
        } else {
            None
        };
        let Some(sightings) = named.get_mut(&(parent, name)) else {
            continue;
        };
        pairs[side][id as usize] = match ending.or(sightings.is_id.then_some(&[])) {
            Some(ending) => *nameless
                .entry((parent, ending))
                .or_insert_with(&mut new_pair),
            None => *sightings.pair.get_or_insert_with(&mut new_pair),
        };
    }
}

/// `-journal` for `tmpA1b2-journal` beside a temporary `tmpA1b2`, and nothing for that file itself.
fn ending_after_temporary<'a>(
    places: &'a Places,
    id: PlaceId,
    is_lone: impl Fn(&'a [u8]) -> bool,
) -> Option<&'a [u8]> {
    let (place, name) = (places.get(id), places.get(id).name());
    let ends = (1..name.len()).filter(|&end| b".-".contains(&name[end]));
    let mut splits = ends.map(|end| name.split_at(end));
    let derived = splits.find(|(stem, _)| {
        let sibling = || places.find_child(place.parent(), stem);
        is_lone(stem) && sibling().is_some_and(|it| places.get(it).is_temporary())
    });
    derived
        .map(|it| it.1)
        .or(place.is_temporary().then_some(&[]))
}
