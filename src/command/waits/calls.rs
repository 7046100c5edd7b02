//! From a blocked call and its arguments to what it waits for.

use super::children::Wanted;
use super::descriptors::Descriptor;
use super::model::{Blocked, Direction, Object, Wait};
use super::procfs::Task;
use super::survey::Survey;
use crate::wire::until_nul;

impl Survey {
    /// `None` if the call does not tell.
    pub fn waits_of_call(&mut self, task: Task, name: &str, args: [u64; 6]) -> Option<Blocked> {
        let fd = |index: usize| Descriptor {
            task,
            fd: args[index] as i32,
        };
        let has_millis = |index: usize| args[index] as i32 >= 0;
        let timed = |blocked: Option<Blocked>, has_timeout| {
            blocked.map(|blocked| Blocked {
                has_timeout,
                ..blocked
            })
        };
        match name.trim_end_matches("_time64") {
            "read" | "readv" | "pread64" | "preadv" | "preadv2" | "recv" | "recvfrom"
            | "recvmsg" | "recvmmsg" | "accept" | "accept4" => {
                Some(self.descriptor_wait(fd(0), Some(Direction::Read)).into())
            }
            "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "send" | "sendto"
            | "sendmsg" | "sendmmsg" => {
                Some(self.descriptor_wait(fd(0), Some(Direction::Write)).into())
            }
            "vmsplice" => Some(self.descriptor_wait(fd(0), None).into()),
            "fsync" | "fdatasync" | "ioctl" | "getdents64" => Some(Blocked::from(Wait {
                fd: Some(fd(0).fd),
                file: fd(0).link(),
                ..Wait::on(Object::Other)
            })),
            "connect" => Some(self.connect_wait(fd(0), args[1], args[2])?.into()),
            "splice" => Some(self.transfer_waits(fd(0), fd(2))),
            "tee" => Some(self.transfer_waits(fd(0), fd(1))),
            "sendfile" | "sendfile64" => Some(self.transfer_waits(fd(1), fd(0))),
            "open" => self.open_wait(task, args[0], args[1]),
            "creat" => self.open_wait(task, args[0], libc::O_WRONLY as u64),
            "openat" => self.open_wait(task, args[1], args[2]),
            "openat2" => {
                let flags = self.processes.value(task, args[2])?;
                self.open_wait(task, args[1], flags)
            }
            "flock" => Some(self.flock_wait(fd(0), args[1] as i32)?.into()),
            "fcntl" | "fcntl64" => Some(self.fcntl_wait(fd(0), args[1] as i32, args[2])?.into()),
            "futex" => timed(self.futex_wait(task, args), args[3] != 0),
            "wait4" | "waitpid" => self.child_wait(task, Wanted::by_wait4(args[0] as i32)),
            "waitid" => match args[0] as libc::idtype_t {
                libc::P_PIDFD => Some(self.descriptor_wait(fd(1), None).into()),
                kind => self.child_wait(task, Wanted::by_waitid(kind, args[1] as u32)),
            },
            // This is how dash, zsh and timeout(1) wait for SIGCHLD.
            "rt_sigsuspend" | "sigsuspend" => self.guessed_child_wait(task),
            "poll" => timed(self.poll_waits(task, args[0], args[1]), has_millis(2)),
            "ppoll" => timed(self.poll_waits(task, args[0], args[1]), args[2] != 0),
            // The old `select` of i386 has its arguments in memory.
            "select" if !self.processes.abi(task).is_native() => None,
            "select" | "_newselect" | "pselect6" => {
                timed(self.select_waits(task, args), args[4] != 0)
            }
            "epoll_wait" | "epoll_pwait" => timed(self.epoll_waits(fd(0)), has_millis(3)),
            "epoll_pwait2" => timed(self.epoll_waits(fd(0)), args[3] != 0),
            "nanosleep" | "clock_nanosleep" => timed(Some(Wait::on(Object::Timer).into()), true),
            _ => None,
        }
    }

    /// The call waits for one of the two, and only for a pipe does the kernel say which.
    fn transfer_waits(&mut self, from: Descriptor, to: Descriptor) -> Blocked {
        let mut ends = vec![(from, Direction::Read), (to, Direction::Write)];
        match from.task.kernel_function().as_deref() {
            Some("pipe_wait_readable") => ends.truncate(1),
            Some("pipe_wait_writable") => drop(ends.remove(0)),
            _ => {}
        }
        let is_guess = ends.len() > 1;
        let wait = |(at, direction)| Wait {
            is_guess,
            ..self.descriptor_wait(at, Some(direction))
        };
        Blocked {
            waits: ends.into_iter().map(wait).collect(),
            ..Blocked::default()
        }
    }

    /// The path is not looked up, since its file system may be what the thread waits for.
    fn open_wait(&mut self, task: Task, path: u64, flags: u64) -> Option<Blocked> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let length = self.processes.read_memory(task, path, &mut buffer);
        let is_fifo = matches!(
            task.kernel_function().as_deref(),
            Some("wait_for_partner" | "fifo_open")
        );
        let object = match flags as i32 & libc::O_ACCMODE {
            _ if !is_fifo => Object::Other,
            libc::O_WRONLY => Object::Fifo(Direction::Write),
            _ => Object::Fifo(Direction::Read),
        };
        let file = until_nul(&buffer[..length]).to_vec();
        Some(Blocked::from(Wait {
            file,
            ..Wait::on(object)
        }))
    }
}
