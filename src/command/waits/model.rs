//! What a snapshot has found, as plain data.

use std::borrow::Cow;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::glimpse::Glimpse;
use super::procfs::Task;

#[derive(Default)]
pub struct Snapshot {
    /// The targets, and every thread that their waits lead to.
    pub threads: FxHashMap<u32, Thread>,
    /// The ids of `threads`, as they were reached.
    pub order: Vec<u32>,
    pub targets: Vec<u32>,
    /// The holders.
    pub processes: FxHashMap<u32, Process>,
    pub deadlocks: Vec<Deadlock>,
}

impl Snapshot {
    /// The threads that could let go of what `holder` holds. Some may have ended, and be unknown.
    pub fn threads_of<'a>(&'a self, holder: &'a Holder) -> &'a [u32] {
        match &holder.tid {
            Some(tid) => std::slice::from_ref(tid),
            None => self.processes.get(&holder.pid).map_or(&[], |it| &it.tids),
        }
    }

    pub fn name_of(&self, holder: &Holder) -> &[u8] {
        let thread = holder.tid.and_then(|tid| self.threads.get(&tid));
        let process = self.processes.get(&holder.pid);
        let name = thread
            .map(|it| &it.seen.stat.comm)
            .or(process.map(|it| &it.comm));
        name.map_or(b"?", |name| name)
    }
}

pub struct Process {
    pub comm: Vec<u8>,
    /// The words of its command line, with spaces between them.
    pub command: Vec<u8>,
    pub tids: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    Running,
    Sleeping,
    Uninterruptible,
    Stopped,
    /// Stopped by a debugger or a tracer.
    Traced,
    Exited,
}

pub struct Thread {
    pub seen: Glimpse,
    pub call_name: Option<Cow<'static, str>>,
    pub is_32_bit: bool,

    /// Where it sleeps in the kernel. This is read only if the call does not tell.
    pub kernel_function: Option<String>,
    /// It has not run for at least this many seconds.
    pub seconds: Option<u64>,
    pub blocked: Blocked,
    pub stack: Option<Vec<u8>>,
}

/// The things that a call waits for. Any one of them ends it.
#[derive(Clone, Default)]
pub struct Blocked {
    pub waits: Rc<[Wait]>,
    /// The call takes a set of descriptors.
    pub is_polling: bool,
    pub has_timeout: bool,
}

impl From<Wait> for Blocked {
    fn from(wait: Wait) -> Self {
        Self {
            waits: Rc::new([wait]),
            ..Self::default()
        }
    }
}

pub struct Wait {
    pub object: Object,
    pub fd: Option<i32>,
    /// A path, or a name such as `pipe:[7]`. It is empty if there is none.
    pub file: Vec<u8>,
    /// Waits for the same thing share this list, which keeps the work linear.
    pub holders: Rc<[Holder]>,
    /// The thread may be waiting for something else.
    pub is_guess: bool,
    /// A process that could not be looked into may be a holder too.
    pub may_lack_holders: bool,
    /// It can end even if no holder ever runs again.
    pub can_end_otherwise: bool,
}

impl Wait {
    pub fn on(object: Object) -> Self {
        Self::held_by(object, [])
    }

    pub fn held_by(object: Object, holders: impl Into<Rc<[Holder]>>) -> Self {
        Self {
            object,
            fd: None,
            file: Vec::new(),
            holders: holders.into(),
            is_guess: false,
            may_lack_holders: false,
            can_end_otherwise: false,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Object {
    Pipe(Direction),
    /// A FIFO that is being opened, and whose other end is not open.
    Fifo(Direction),
    FileLock(Lock),
    Mutex {
        place: Place,
        /// The id that the mutex gives for its owner, if no such thread was found.
        lost_owner: Option<u32>,
    },
    /// Any other futex.
    Futex(Place),
    Thread,
    Child,
    Socket(Direction, FarEnd),
    Timer,
    Other,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub address: u64,
    pub symbol: Option<Rc<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FarEnd {
    /// The holders have the other end.
    Local,
    /// The holders have the listening socket.
    NotAccepted,
    /// The socket itself is listening.
    Listening,
    Unconnected,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockKind {
    Flock,
    Posix,
    Ofd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    pub kind: LockKind,
    pub is_exclusive: bool,
    pub first: u64,
    /// `None` if it reaches to the end of the file, however that grows.
    pub last: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Holder {
    pub pid: u32,
    /// `None` if the whole process is the holder.
    pub tid: Option<u32>,
    pub fds: Vec<i32>,
    pub is_guess: bool,
}

impl Holder {
    pub fn process(pid: u32) -> Self {
        Self {
            pid,
            ..Self::default()
        }
    }

    pub fn thread(task: Task) -> Self {
        Self {
            tid: Some(task.tid),
            ..Self::process(task.pid)
        }
    }

    pub fn guessed_if(self, is_guess: bool) -> Self {
        Self { is_guess, ..self }
    }

    pub fn id(&self) -> u32 {
        self.tid.unwrap_or(self.pid)
    }
}

pub struct Deadlock {
    /// In rising order.
    pub tids: Vec<u32>,
    pub is_guess: bool,
}

/// Tells shared lists apart, for as long as they live.
pub fn identity<T>(list: &Rc<[T]>) -> usize {
    Rc::as_ptr(list).addr()
}
