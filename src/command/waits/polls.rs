//! The descriptors of `poll`, `select` and `epoll_wait`.

use bytemuck::{Pod, Zeroable};

use super::descriptors::{Descriptor, includes};
use super::model::{Blocked, Direction, Object, Wait};
use super::procfs::Task;
use super::survey::Survey;

/// The default of `fs.nr_open`. A thread that polls more is shown without its descriptors.
const MAX_DESCRIPTORS: usize = 1 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PollEntry {
    fd: i32,
    events: u16,
    returned: u16,
}

/// `None` if the events are of both kinds, or of neither. epoll has the same bits as poll.
fn direction(events: u32) -> Option<Direction> {
    let has = |bits: i32| events & bits.cast_unsigned() != 0;
    match (
        has(libc::EPOLLIN | libc::EPOLLRDNORM),
        has(libc::EPOLLOUT | libc::EPOLLWRNORM),
    ) {
        (true, false) => Some(Direction::Read),
        (false, true) => Some(Direction::Write),
        _ => None,
    }
}

fn polling(task: Task, mut waits: Vec<Wait>) -> Blocked {
    for wait in &mut waits {
        // An event loop keeps a pipe to itself, which its signal handlers write to.
        wait.can_end_otherwise |= includes(&wait.holders, task.pid);
    }
    Blocked {
        waits: waits.into(),
        is_polling: true,
        has_timeout: false,
    }
}

impl Survey {
    pub fn poll_waits(&mut self, task: Task, address: u64, count: u64) -> Option<Blocked> {
        let count = Some(count as u32 as usize).filter(|&count| count <= MAX_DESCRIPTORS)?;
        let entries = self.processes.array::<PollEntry>(task, address, count)?;
        let waits = entries.iter().filter(|entry| entry.fd >= 0).map(|entry| {
            let at = Descriptor { task, fd: entry.fd };
            self.descriptor_wait(at, direction(entry.events.into()))
        });
        Some(polling(task, waits.collect()))
    }

    pub fn select_waits(&mut self, task: Task, args: [u64; 6]) -> Option<Blocked> {
        let count = Some(args[0] as u32 as usize).filter(|&count| count <= MAX_DESCRIPTORS)?;
        let mut set = |address| match address {
            0 => Some(vec![0; count.div_ceil(8)]),
            _ => self.processes.array::<u8>(task, address, count.div_ceil(8)),
        };
        let sets = [set(args[1])?, set(args[2])?, set(args[3])?];
        let waits = (0..count).filter_map(|fd| {
            let direction = match sets.each_ref().map(|set| set[fd / 8] >> (fd % 8) & 1) {
                [0, 0, 0] => return None,
                [1, 0, _] => Some(Direction::Read),
                [0, 1, _] => Some(Direction::Write),
                _ => None,
            };
            let fd = fd as i32;
            Some(self.descriptor_wait(Descriptor { task, fd }, direction))
        });
        Some(polling(task, waits.collect()))
    }

    pub fn epoll_waits(&mut self, epoll: Descriptor) -> Option<Blocked> {
        let task = epoll.task;
        self.once(task, ("epoll", [epoll.fd as u64, 0, 0]), |survey| {
            let info = Some(epoll.info()).filter(|info| !info.is_empty())?;
            let mut entries: Vec<_> = info.lines().filter_map(epoll_entry).collect();
            entries.sort_unstable();
            let waits = entries.into_iter().map(|(fd, events, inode)| {
                let at = Descriptor { task, fd };
                match survey.descriptors.status(at) {
                    Some(status) if status.id().inode == inode => {
                        survey.file_wait(at, Some(status), direction(events))
                    }
                    // An entry lasts as long as its open file, though its number may have been closed.
                    _ => Wait {
                        fd: Some(fd),
                        file: format!("closed, inode {inode}").into(),
                        ..Wait::on(Object::Other)
                    },
                }
            });
            Some(polling(task, waits.collect()))
        })
    }
}

/// The descriptor, events and inode of a line such as `tfd: 5 events: 19 data: 5 pos:0 ino:1f sdev:e`.
fn epoll_entry(line: &str) -> Option<(i32, u32, u64)> {
    // An EPOLLONESHOT entry that has fired keeps only its top four bits, which are no events.
    const EVENTS: u32 = u32::MAX >> 4;
    let mut words = line.strip_prefix("tfd:")?.split_ascii_whitespace();
    let fd = words.next()?.parse().ok()?;
    let events = u32::from_str_radix(words.nth(1)?, 16).ok()?;
    let inode = u64::from_str_radix(words.find_map(|word| word.strip_prefix("ino:"))?, 16).ok()?;
    (events & EVENTS != 0).then_some((fd, events, inode))
}
