//! What a descriptor refers to, and who else has that open.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::model::{Direction, Holder, Object, State, Wait};
use super::parallel::in_shares;
use super::processes::Processes;
use super::procfs::{Task, member, numbers_in};
use super::survey::Survey;

/// It is the same in every mount namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: [u32; 2],
    pub inode: u64,
}

/// `struct statx`, which the `libc` crate lacks for musl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FileStatus {
    before_mode: [u16; 14],
    mode: u16,
    padding: u16,
    inode: u64,
    pub size: u64,
    before_device: [u64; 11],
    device: [u32; 2],
    rest: [u64; 14],
}

impl FileStatus {
    /// It never asks the server of a network or FUSE file system, which may be the one that hangs.
    fn at(directory: RawFd, path: String, flags: libc::c_int) -> io::Result<Self> {
        const AT_STATX_DONT_SYNC: libc::c_int = 0x4000;
        const TYPE_MODE_INODE_AND_SIZE: u32 = 0x303;
        let (path, mut status) = (CString::new(path)?, Self::zeroed());
        // SAFETY: the path ends in a NUL, and the kernel writes one struct of 256 bytes.
        let result = unsafe {
            libc::syscall(
                libc::SYS_statx,
                directory,
                path.as_ptr(),
                flags | AT_STATX_DONT_SYNC,
                TYPE_MODE_INODE_AND_SIZE,
                &raw mut status,
            )
        };
        match result {
            0 => Ok(status),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn id(&self) -> FileId {
        FileId {
            device: self.device,
            inode: self.inode,
        }
    }

    pub fn is(&self, kind: libc::mode_t) -> bool {
        u32::from(self.mode) & libc::S_IFMT == kind
    }
}

const _: () = assert!(size_of::<FileStatus>() == 256);

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub task: Task,
    pub fd: i32,
}

impl Descriptor {
    pub fn link(self) -> Vec<u8> {
        self.task.link(&format!("fd/{}", self.fd))
    }

    pub fn info(self) -> String {
        self.task.text(&format!("fdinfo/{}", self.fd))
    }
}

/// Who has which file open.
#[derive(Default)]
struct Index {
    by_file: FxHashMap<FileId, Vec<Descriptor>>,
    /// The processes whose descriptors may not be read.
    closed: FxHashSet<u32>,
    /// /proc is mounted with `hidepid`.
    has_hidden_processes: bool,
}

#[derive(Default)]
pub struct Descriptors {
    index: Option<Index>,
    holders: FxHashMap<(FileId, Option<Direction>), Rc<[Holder]>>,
    directory: Directory,
    /// The device of all pipes that are not FIFOs, once one has been met.
    pipe_device: Option<[u32; 2]>,
}

/// It keeps the directory `fd` that was used last, since looking that up takes longer than the rest.
#[derive(Default)]
struct Directory(Option<(Task, File)>);

impl Directory {
    fn look_at(&mut self, at: Descriptor, flags: libc::c_int) -> io::Result<FileStatus> {
        let directory = match &mut self.0 {
            Some((task, directory)) if *task == at.task => directory,
            other => &mut other.insert((at.task, File::open(at.task.path("fd"))?)).1,
        };
        FileStatus::at(directory.as_raw_fd(), at.fd.to_string(), flags)
    }
}

impl Index {
    fn read(processes: &mut Processes) -> Self {
        let mut index = Self {
            has_hidden_processes: !Path::new("/proc/1").exists(),
            ..Self::default()
        };
        let mut all = Vec::new();
        for &pid in processes.all().keys() {
            let task = processes.live_thread(pid);
            match descriptors_of(task) {
                Ok(descriptors) => all.extend(descriptors),
                Err(error) => index.note_failure(task, error.kind()),
            }
        }
        let files = in_shares(&all, |share| {
            let mut directory = Directory::default();
            let file = |&at| {
                directory
                    .look_at(at, 0)
                    .map(|it| it.id())
                    .map_err(|it| it.kind())
            };
            share.iter().map(file).collect()
        });
        index.by_file.reserve(all.len());
        for (at, file) in all.into_iter().zip(files) {
            match file {
                Ok(file) => index.by_file.entry(file).or_default().push(at),
                Err(error) => index.note_failure(at.task, error),
            }
        }
        index
    }

    /// /proc also refuses the descriptors of a process that has exited, which has none.
    fn note_failure(&mut self, task: Task, error: ErrorKind) {
        if error == ErrorKind::PermissionDenied
            && !self.closed.contains(&task.pid)
            && task.stat().is_some_and(|stat| stat.state != State::Exited)
        {
            self.closed.insert(task.pid);
        }
    }
}

pub fn descriptors_of(task: Task) -> io::Result<Vec<Descriptor>> {
    let numbers = numbers_in(&task.path("fd"))?.into_iter();
    Ok(numbers
        .map(|fd| Descriptor {
            task,
            fd: fd.cast_signed(),
        })
        .collect())
}

impl Descriptors {
    pub fn status(&mut self, at: Descriptor) -> Option<FileStatus> {
        self.directory.look_at(at, 0).ok()
    }

    /// The permissions of a descriptor's link are those that it was opened with.
    pub fn is_open_for(&mut self, at: Descriptor, direction: Direction) -> bool {
        let permission = match direction {
            Direction::Read => libc::S_IRUSR,
            Direction::Write => libc::S_IWUSR,
        };
        let link = self.directory.look_at(at, libc::AT_SYMLINK_NOFOLLOW);
        link.is_ok_and(|link| u32::from(link.mode) & permission != 0)
    }

    /// The path of a FIFO, or a name such as `pipe:[7]`.
    fn name_of_pipe(&mut self, at: Descriptor, pipe: FileId) -> Vec<u8> {
        if self.pipe_device == Some(pipe.device) {
            return format!("pipe:[{}]", pipe.inode).into();
        }
        let name = at.link();
        if name == format!("pipe:[{}]", pipe.inode).as_bytes() {
            self.pipe_device = Some(pipe.device);
        }
        name
    }

    /// Every descriptor of `file`. Those of one process are side by side.
    pub fn of_file(&mut self, file: FileId, processes: &mut Processes) -> Vec<Descriptor> {
        let index = self.index.get_or_insert_with(|| Index::read(processes));
        index.by_file.get(&file).cloned().unwrap_or_default()
    }

    /// The processes that have `file` open, and if there is a `direction`, open for that.
    pub fn holders(
        &mut self,
        file: FileId,
        direction: Option<Direction>,
        processes: &mut Processes,
    ) -> Rc<[Holder]> {
        if let Some(known) = self.holders.get(&(file, direction)) {
            return known.clone();
        }
        let mut all = self.of_file(file, processes);
        all.retain(|&at| direction.is_none_or(|direction| self.is_open_for(at, direction)));
        let holders: Rc<[Holder]> = by_process(&all).into();
        self.holders.insert((file, direction), holders.clone());
        holders
    }

    pub fn is_closed(&self, pid: u32) -> bool {
        self.index
            .as_ref()
            .is_some_and(|it| it.closed.contains(&pid))
    }

    pub fn closed_processes(&self) -> usize {
        self.index.as_ref().map_or(0, |index| index.closed.len())
    }

    /// Whether a search for holders has had to pass over some process.
    pub fn is_incomplete(&self) -> bool {
        let has_gaps = |index: &Index| index.has_hidden_processes || !index.closed.is_empty();
        self.index.as_ref().is_some_and(has_gaps)
    }
}

/// One holder for each run of descriptors of the same process.
pub fn by_process(descriptors: &[Descriptor]) -> Vec<Holder> {
    let runs = descriptors.chunk_by(|one, next| one.task.pid == next.task.pid);
    let holder = |run: &[Descriptor]| Holder {
        fds: run.iter().map(|at| at.fd).collect(),
        ..Holder::process(run[0].task.pid)
    };
    runs.map(holder).collect()
}

/// `holders` are in the order of their ids.
pub fn includes(holders: &[Holder], pid: u32) -> bool {
    holders.binary_search_by_key(&pid, |it| it.pid).is_ok()
}

impl Survey {
    /// A wait to read or write. With no `direction`, it is for whatever the descriptor is open for.
    pub fn descriptor_wait(&mut self, at: Descriptor, direction: Option<Direction>) -> Wait {
        let status = self.descriptors.status(at);
        self.file_wait(at, status, direction)
    }

    /// The same, for a caller that has the descriptor's `status`.
    pub fn file_wait(
        &mut self,
        at: Descriptor,
        status: Option<FileStatus>,
        direction: Option<Direction>,
    ) -> Wait {
        let wait = match status {
            Some(status) if status.is(libc::S_IFIFO) => self.pipe_wait(at, status.id(), direction),
            Some(status) if status.is(libc::S_IFSOCK) => {
                self.socket_wait(at, status.id(), direction.unwrap_or(Direction::Read))
            }
            _ => other_wait(at),
        };
        Wait {
            fd: Some(at.fd),
            ..wait
        }
    }

    fn pipe_wait(&mut self, at: Descriptor, pipe: FileId, direction: Option<Direction>) -> Wait {
        let can_read = || self.descriptors.is_open_for(at, Direction::Read);
        let (direction, other_end) =
            match direction.map_or_else(can_read, |it| it == Direction::Read) {
                true => (Direction::Read, Direction::Write),
                false => (Direction::Write, Direction::Read),
            };
        let holders = self
            .descriptors
            .holders(pipe, Some(other_end), &mut self.processes);
        let file = self.descriptors.name_of_pipe(at, pipe);
        Wait {
            // A server keeps both ends of its FIFO open, and waits for others to open it too.
            can_end_otherwise: file.starts_with(b"/") && includes(&holders, at.task.pid),
            may_lack_holders: self.descriptors.is_incomplete(),
            file,
            ..Wait::held_by(Object::Pipe(direction), holders)
        }
    }
}

fn other_wait(at: Descriptor) -> Wait {
    let file = at.link();
    let wait = match &file[..] {
        b"anon_inode:[timerfd]" => Wait::on(Object::Timer),
        name if name == b"anon_inode:[pidfd]" || name.starts_with(b"pidfd:") => {
            // The id is -1 once the process has been collected, and 0 if it is outside this namespace.
            let pid = member(&at.info(), "Pid:").and_then(|id| id.parse().ok());
            let task = pid.and_then(Task::with_id);
            let holders = Vec::from_iter(task.map(|task| Holder::process(task.pid)));
            Wait::held_by(Object::Child, holders)
        }
        _ => Wait::on(Object::Other),
    };
    Wait { file, ..wait }
}
