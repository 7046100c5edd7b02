//! The files and addresses of one run, as a tree of names.

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub type PlaceId = u32;

/// The roots. Beneath that of addresses are hosts, and beneath those are ports.
pub const FILES: PlaceId = 0;
pub const ADDRESSES: PlaceId = 1;
/// Stands for any name that is an id.
pub const ANY: &[u8] = b"*";

const NEVER: u64 = u64::MAX;
/// About what a place takes in the map and in the allocator, besides itself and its name.
const OVERHEAD: usize = 80;

pub struct Place {
    /// The parent's id, and then the name.
    key: Rc<[u8]>,
    /// When the first call began that created it, or may have.
    created_at: u64,
    /// When the first call ended that found it there.
    found_at: u64,
    pub is_removed: bool,
    /// It was made as `mkstemp` makes a file, or it is a port that the kernel chose.
    pub has_chosen_name: bool,
    /// Its name holds the id of the task that first used it, or of an ancestor.
    pub has_id_in_name: bool,
    /// Its latest fact, from which the others are linked.
    pub last_fact: Option<u32>,
}

impl Place {
    pub fn parent(&self) -> PlaceId {
        bytemuck::pod_read_unaligned(&self.key[..size_of::<PlaceId>()])
    }

    pub fn name(&self) -> &[u8] {
        &self.key[size_of::<PlaceId>()..]
    }

    pub fn note_creation(&mut self, entry_time: u64) {
        self.created_at = self.created_at.min(entry_time);
    }

    pub fn note_presence(&mut self, end_time: u64) {
        self.found_at = self.found_at.min(end_time);
    }

    pub fn was_created(&self) -> bool {
        self.created_at != NEVER
    }

    /// The run made it, and had not found it there before.
    pub fn is_new(&self) -> bool {
        self.was_created() && self.created_at <= self.found_at
    }

    pub fn is_temporary(&self) -> bool {
        self.has_chosen_name || (self.is_new() && self.is_removed)
    }
}

pub struct Places {
    /// A parent comes before its children.
    pub all: Vec<Place>,
    by_key: FxHashMap<Rc<[u8]>, PlaceId>,
    key: Vec<u8>,
    pub bytes: usize,
}

impl Places {
    pub fn new() -> Places {
        let mut places = Places {
            all: Vec::new(),
            by_key: FxHashMap::default(),
            key: Vec::new(),
            bytes: 0,
        };
        for root in [FILES, ADDRESSES] {
            places.child(root, b"", |_| false);
        }
        places
    }

    pub fn get(&self, id: PlaceId) -> &Place {
        &self.all[id as usize]
    }

    pub fn get_mut(&mut self, id: PlaceId) -> &mut Place {
        &mut self.all[id as usize]
    }

    pub fn find_child(&self, parent: PlaceId, name: &[u8]) -> Option<PlaceId> {
        let key = [&parent.to_ne_bytes(), name].concat();
        self.by_key.get(&*key).copied()
    }

    pub fn find_file(&self, path: &[u8]) -> Option<PlaceId> {
        names(path).try_fold(FILES, |parent, name| self.find_child(parent, name))
    }

    /// Adds it if it is new. `is_id` is then asked about the numbers in its name.
    pub fn child(&mut self, parent: PlaceId, name: &[u8], is_id: impl Fn(u32) -> bool) -> PlaceId {
        self.key.clear();
        self.key.extend_from_slice(&parent.to_ne_bytes());
        self.key.extend_from_slice(name);
        if let Some(&id) = self.by_key.get(&*self.key) {
            return id;
        }
        let (id, key) = (self.all.len() as PlaceId, Rc::<[u8]>::from(&*self.key));
        let digits = name.split(|byte| !byte.is_ascii_digit());
        let mut numbers = digits.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok());
        self.bytes += size_of::<Place>() + OVERHEAD + key.len();
        self.by_key.insert(key.clone(), id);
        self.all.push(Place {
            key,
            created_at: NEVER,
            found_at: NEVER,
            is_removed: false,
            has_chosen_name: false,
            has_id_in_name: numbers.any(is_id),
            last_fact: None,
        });
        id
    }

    /// The numbers in `/proc`, and those of descriptors and terminals, all stand as [`ANY`].
    pub fn file(&mut self, path: &[u8], is_id: impl Fn(u32) -> bool) -> PlaceId {
        let numbered = [&b"/proc/"[..], b"/dev/fd/", b"/dev/pts/"];
        let has_ids = numbered.iter().any(|start| path.starts_with(start));
        names(path).fold(FILES, |parent, name| {
            let is_number = has_ids && name.iter().all(u8::is_ascii_digit);
            self.child(parent, if is_number { ANY } else { name }, &is_id)
        })
    }

    /// From the place itself up to its root, which is left out.
    pub fn ancestry(&self, id: PlaceId) -> impl Iterator<Item = PlaceId> {
        let all = std::iter::successors(Some(id), |&id| Some(self.get(id).parent()));
        all.take_while(|&id| id > ADDRESSES)
    }

    /// Appends the path or the address, and returns its root.
    pub fn write(&self, id: PlaceId, out: &mut Vec<u8>) -> PlaceId {
        let ancestry: Vec<_> = self.ancestry(id).map(|id| self.get(id)).collect();
        let Some(root) = ancestry.last().map(|top| top.parent()) else {
            out.push(b'/');
            return FILES;
        };
        for (depth, place) in ancestry.iter().rev().enumerate() {
            match (root, depth) {
                (FILES, _) => out.push(b'/'),
                (_, 1..) => out.push(b':'),
                _ => {}
            }
            out.extend_from_slice(place.name());
        }
        root
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
}
