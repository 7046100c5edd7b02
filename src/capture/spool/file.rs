//! The part of the spool that is in an unlinked file.
//!
//! Busy threads can make records faster than a file takes them. So each batch is packed first.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};
use std::{env, io};

use nix::sys::statvfs::fstatvfs;

use super::differences::{MAX_PACKED, pack, unpack};

/// Writing a part of a block may have to wait for the rest to be read from the disk.
const BLOCK: usize = 4 << 10;
/// The file is an array of slots. A batch fills up one and goes on in a second, and never needs a third.
pub const SLOT: usize = MAX_PACKED.next_multiple_of(BLOCK);
/// The file leaves a tenth of its filesystem free, or this much if that is less.
const AMPLE_ROOM: u64 = 1 << 30;

/// Where a batch is. The file lasts only as long as some batch is in it, or the reader keeps it.
pub struct Place {
    file: Arc<File>,
    pieces: [Piece; 2],
    /// Without the padding.
    size: usize,
}

#[derive(Default)]
struct Piece {
    offset: u64,
    size: usize,
}

struct Slot {
    offset: u64,
    used: usize,
    /// The number of the last batch that was put here.
    last_batch: u64,
}

impl Slot {
    /// A failure ends this turn of the slot, so that the others can still be used.
    fn append(&mut self, file: &File, bytes: &[u8], batch: u64) -> io::Result<Piece> {
        let (offset, size) = (self.offset + self.used as u64, bytes.len());
        file.write_all_at(bytes, offset)
            .inspect_err(|_| self.used = SLOT)?;
        (self.used, self.last_batch) = (self.used + size, batch);
        Ok(Piece { offset, size })
    }
}

#[derive(Default)]
pub struct Writer {
    most_slots: u64,
    file: Weak<File>,
    /// In the order of their use, so the first is the next to become free.
    slots: VecDeque<Slot>,
    packed: Vec<u8>,
}

impl Writer {
    pub fn new(limit: u64) -> Writer {
        Writer {
            most_slots: limit / SLOT as u64,
            ..Writer::default()
        }
    }

    /// Stores the batch with this `number`, given that the first `taken` batches have been read.
    /// `None` means that the file is at its limit.
    pub fn write(&mut self, batch: &[u8], number: u64, taken: u64) -> io::Result<Option<Place>> {
        if self.most_slots == 0 {
            return Ok(None);
        }
        let file = self.file()?;
        // This comes first, or a full spool would pack the same batch at every try.
        let Some(mut spare) = self.spare_slot(&file, taken)? else {
            return Ok(None);
        };
        pack(batch, &mut self.packed);
        let size = self.packed.len();
        self.packed.resize(size.next_multiple_of(BLOCK), 0);
        let is_spare = |slot: &mut Slot| slot.offset == spare.offset;
        let (mut pieces, mut rest) = (<[Piece; 2]>::default(), &self.packed[..]);
        if let Some(last) = self.slots.back_mut()
            && last.used < SLOT
            && !is_spare(last)
        {
            let first;
            (first, rest) = rest.split_at(rest.len().min(SLOT - last.used));
            pieces[0] = last.append(&file, first, number)?;
        }
        if !rest.is_empty() {
            let is_reused = self.slots.pop_front_if(is_spare).is_some();
            let written = spare.append(&file, rest, number);
            if written.is_ok() || is_reused {
                self.slots.push_back(spare);
            }
            pieces[1] = written?;
        }
        Ok(Some(Place { file, pieces, size }))
    }

    fn file(&mut self) -> io::Result<Arc<File>> {
        if let Some(file) = self.file.upgrade() {
            return Ok(file);
        }
        let file = Arc::new(create_file()?);
        self.file = Arc::downgrade(&file);
        self.slots.clear();
        Ok(file)
    }

    /// An empty slot: the first if all of it has been read, or else one at the file's end.
    fn spare_slot(&self, file: &File, taken: u64) -> io::Result<Option<Slot>> {
        let count = self.slots.len() as u64;
        let offset = match self.slots.front() {
            Some(first) if first.last_batch < taken => first.offset,
            _ if count == self.most_slots => return Ok(None),
            _ => {
                let end = count * SLOT as u64;
                check_room(file, end)?;
                end
            }
        };
        Ok(Some(Slot {
            offset,
            used: 0,
            last_batch: 0,
        }))
    }

    #[cfg(test)]
    pub fn file_size(&self) -> Option<u64> {
        Some(self.file.upgrade()?.metadata().unwrap().len())
    }
}

#[derive(Default)]
pub struct Reader {
    /// Keeping it saves the writer from making one file after another.
    file: Option<Arc<File>>,
    packed: Vec<u8>,
}

impl Reader {
    pub fn read(&mut self, place: Place, batch: &mut Vec<u8>) -> io::Result<()> {
        let (file, [first, second]) = (self.file.insert(place.file), place.pieces);
        self.packed.resize(first.size + second.size, 0);
        let (start, end) = self.packed.split_at_mut(first.size);
        file.read_exact_at(start, first.offset)?;
        file.read_exact_at(end, second.offset)?;
        self.packed.truncate(place.size);
        unpack(&self.packed, batch).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// Gives the disk back, unless batches still wait in the file.
    pub fn let_go(&mut self) {
        self.file = None;
    }
}

/// /var/tmp comes before /tmp, which is often memory.
fn create_file() -> io::Result<File> {
    match env::var_os("TMPDIR") {
        Some(directory) => tempfile::tempfile_in(directory),
        None => tempfile::tempfile_in("/var/tmp").or_else(|_| tempfile::tempfile()),
    }
}

fn check_room(file: &File, size: u64) -> io::Result<()> {
    let disk = fstatvfs(file)?;
    let [total, free] = [disk.blocks(), disk.blocks_available()]
        .map(|blocks| blocks.saturating_mul(disk.fragment_size()));
    if may_grow(size, total, free) {
        return Ok(());
    }
    Err(io::Error::other(
        "it leaves the rest of its filesystem to other programs",
    ))
}

/// Whether a file of `size` bytes may take one more slot. The target may need the same disk, so the
/// file also leaves at least as much as it takes. A filesystem with no limit gives a `total` of 0.
fn may_grow(size: u64, total: u64, free: u64) -> bool {
    let to_leave = (total / 10).min(AMPLE_ROOM).max(size + SLOT as u64);
    total == 0 || free >= to_leave + SLOT as u64
}

#[cfg(test)]
mod tests {
    use nix::fcntl::{FcntlArg, SealFlag, fcntl};
    use nix::sys::memfd::{MFdFlags, memfd_create};

    use super::*;

    #[test]
    fn a_file_that_cannot_grow_goes_on_with_the_slots_that_it_has() {
        let batch = |number: u64| {
            let mut batch = vec![0; 100 << 10];
            fastrand::Rng::with_seed(number).fill(&mut batch);
            batch
        };
        for room in [6 * SLOT, 6 * SLOT + BLOCK, 6 * SLOT + SLOT / 2] {
            let file = memfd_create("spool", MFdFlags::MFD_ALLOW_SEALING).unwrap();
            let file = Arc::new(File::from(file));
            file.set_len(room as u64).unwrap();
            fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_GROW)).unwrap();
            let (mut writer, mut reader) = (Writer::new(1 << 30), Reader::default());
            writer.file = Arc::downgrade(&file);
            let (mut waiting, mut read) = (VecDeque::new(), Vec::new());
            for taken in 0..100 {
                for number in taken + waiting.len() as u64.. {
                    match writer.write(&batch(number), number, taken) {
                        Ok(place) => waiting.push_back(place.unwrap()),
                        Err(_) => break,
                    }
                }
                assert!(waiting.len() >= 10, "{} batches fit", waiting.len());
                reader
                    .read(waiting.pop_front().unwrap(), &mut read)
                    .unwrap();
                assert!(read == batch(taken));
            }
        }
    }

    #[test]
    fn file_leaves_half_of_the_room_and_a_tenth_of_a_small_disk() {
        const UNIT: u64 = 4 * SLOT as u64;
        let most_taken = |total: u64, free: u64| {
            let mut sizes = (0..=free).step_by(SLOT);
            sizes.find(|&size| !may_grow(size, total, free - size))
        };
        assert_eq!(most_taken(100 * UNIT, 100 * UNIT), Some(50 * UNIT));
        assert_eq!(most_taken(100 * UNIT, 14 * UNIT), Some(4 * UNIT));
        assert_eq!(most_taken(100 * UNIT, 9 * UNIT), Some(0));
        assert_eq!(
            most_taken(1 << 40, (1 << 30) + 176 * UNIT),
            Some(176 * UNIT)
        );
        assert!(may_grow(1 << 40, 0, 0));
    }
}
