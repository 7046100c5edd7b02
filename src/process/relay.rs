//! The thread that takes rtrace's signals, and sees to it that the command gets each of them once.
//! It works even while the output is blocked.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

use super::job::Members;
use super::signals::{self, Ending};
use super::{Role, Witness};

/// How long a signal waits before it is passed on. `timeout` signals rtrace and then the group, and
/// a service manager signals each process in turn; the command should get one signal from either.
const GRACE: Duration = Duration::from_millis(50);
/// After a repeated signal, the time left to print a summary.
const LAST_WORDS: Duration = Duration::from_millis(250);
/// The kernel queues signals from this number up, and merges those below it.
const FIRST_REAL_TIME: i32 = 32;

pub(super) fn start(members: Arc<Members>, role: Role) -> Result<()> {
    let ending = Ending::new(members.command.as_ref().map(|_| role));
    let mut taken = if members.command.is_some() || members.inner_group.is_some() {
        let mut all = SigSet::all();
        // These are about rtrace itself.
        use Signal::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGXCPU};
        for signal in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGXCPU] {
            all.remove(signal);
        }
        all
    } else {
        SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])
    };
    if signals::asks_for_window(libc::SIGUSR1) {
        taken.add(Signal::SIGUSR1);
    }
    signals::ignore_write_signals()?;
    // Every later thread inherits the mask, so the signals wait for the descriptor to be read.
    taken.thread_block()?;
    let source = SignalFd::with_flags(&taken, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
        .context("cannot wait for signals")?;
    let relay = Relay {
        has_witness: members.witness.is_some(),
        members,
        source,
        ending,
        command_has_ended: false,
        own: Vec::new(),
        witnessed: Vec::new(),
    };
    thread::Builder::new()
        .name("rtrace-signals".into())
        .spawn(move || relay.run())
        .context("cannot start a thread")
        .map(drop)
}

struct Relay {
    members: Arc<Members>,
    source: SignalFd,
    ending: Ending,
    /// As it was last asked, before the last signals were read.
    command_has_ended: bool,
    /// False once somebody has killed it.
    has_witness: bool,
    /// The signals that rtrace has had in this round, in order.
    own: Vec<siginfo>,
    /// Those that the witness has had.
    witnessed: Vec<i32>,
}

impl Relay {
    fn run(mut self) {
        loop {
            let command_had_ended = self.command_has_ended;
            self.gather();
            if self.members.is_disbanded() {
                return;
            }
            let child_changed = self.own_has(libc::SIGCHLD);
            let stop_request = self.pass_on();
            if child_changed || stop_request.is_some() {
                self.follow_stop(stop_request, command_had_ended);
            }
        }
    }

    fn witness(&self) -> Option<&Witness> {
        self.members.witness.as_ref().filter(|_| self.has_witness)
    }

    fn own_has(&self, signal: i32) -> bool {
        self.own.iter().any(|own| own.ssi_signo as i32 == signal)
    }

    /// Waits for signals, until each kind among them has had its grace.
    fn gather(&mut self) {
        if self.own.is_empty() {
            self.wait(PollTimeout::NONE, true);
        }
        let mut deadline = Instant::now() + GRACE;
        while !self.members.is_disbanded() {
            // Asked first, so that the signal which ended the command is read before its end is noted.
            let command = self.members.command.as_ref();
            self.command_has_ended = command.is_some_and(|command| command.has_exited());
            if self.read_own() {
                deadline = Instant::now() + GRACE;
            }
            // Where Ctrl-C reaches only the witness, it must be heard of at once.
            let shielded = self.members.inner_group.is_some();
            let left = deadline.checked_duration_since(Instant::now());
            let witness_had_more = (shielded || left.is_none()) && self.read_witness();
            if self.command_has_ended {
                self.ending.note_end_of_command();
            }
            if let Some(left) = left {
                self.wait((left.as_millis() as u16 + 1).into(), shielded);
            // The kernel signals a group's newest member first. So when the witness has nothing
            // more to report, both copies of every signal to the group have been read.
            } else if !witness_had_more {
                return;
            }
        }
    }

    fn wait(&self, timeout: PollTimeout, for_witness: bool) {
        let witness = self.witness().filter(|_| for_witness);
        let mut sources: Vec<_> = [Some(self.source.as_fd()), witness.map(Witness::as_fd)]
            .into_iter()
            .flatten()
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        // An interrupted wait is as good as a finished one.
        let _ = poll(&mut sources, timeout);
    }

    /// Returns whether a kind of signal came that is new in this round.
    fn read_own(&mut self) -> bool {
        let mut new_kind = false;
        while let Ok(Some(info)) = self.source.read_signal() {
            let signal = info.ssi_signo as i32;
            if signals::asks_for_window(signal) {
                signals::request_window();
                continue;
            }
            self.note(signal);
            if matches!(signal, libc::SIGTTIN | libc::SIGTTOU)
                && info.ssi_code == libc::SI_KERNEL
                && self.members.yield_terminal_to_reader()
            {
                continue;
            }
            if info.ssi_pid != std::process::id() || signal == libc::SIGCHLD {
                new_kind |= !self.own_has(signal);
                self.own.push(info);
            }
        }
        new_kind
    }

    /// Returns whether the witness had anything to report.
    fn read_witness(&mut self) -> bool {
        match self.witness().map(Witness::signals) {
            Some(Ok(mut signals)) => {
                signals.retain(|&signal| !signals::asks_for_window(signal));
                if self.members.inner_group.is_some() {
                    signals.iter().for_each(|&signal| self.note(signal));
                }
                self.witnessed.extend(&signals);
                !signals.is_empty()
            }
            Some(Err(_)) => {
                self.has_witness = false;
                self.members.take_terminal_back();
                false
            }
            None => false,
        }
    }

    fn note(&mut self, signal: i32) {
        self.ending.note_signal(signal);
        if let Some(status) = signals::forced_status() {
            thread::sleep(LAST_WORDS);
            self.members.disband();
            exit_at_once(status);
        }
    }

    /// Ends the round. Returns the signal that asks the job to stop, if one came.
    fn pass_on(&mut self) -> Option<Signal> {
        let mut stop_request = None;
        let mut copies = [0usize; 1 + u8::MAX as usize];
        for signal in self.witnessed.drain(..) {
            copies[signal as usize] += 1;
            stop_request = next_stop_request(stop_request, signal);
            self.members.signal_chosen_group(signal);
        }
        let witness = self.witness().map(|witness| witness.pid().as_raw() as u32);
        for info in self.own.drain(..) {
            let signal = info.ssi_signo as i32;
            stop_request = next_stop_request(stop_request, signal);
            if signal == libc::SIGCONT {
                self.members.lend_terminal();
            }
            let is_about_a_child = signal == libc::SIGCHLD
                && (info.ssi_code > libc::SI_USER || info.ssi_pid == std::process::id());
            if is_about_a_child || Some(info.ssi_pid) == witness {
                continue;
            }
            match (&mut copies[signal as usize], &self.members.command) {
                (0, Some(command)) if info.ssi_code == libc::SI_QUEUE => {
                    command.queue_signal(signal, info.ssi_ptr);
                }
                (0, _) => self.members.signal_command(signal),
                (count, _) if signal >= FIRST_REAL_TIME => *count -= 1,
                _ => {}
            }
        }
        stop_request
    }

    fn follow_stop(&mut self, request: Option<Signal>, command_had_ended: bool) {
        let Some(signal) = self.members.follow_stop(request, command_had_ended) else {
            return;
        };
        self.read_own();
        // The kernel discarded rtrace's stop, and would have discarded the command's in this group.
        if !self.own_has(libc::SIGCONT)
            && self.members.inner_group.is_some()
            && signal == Signal::SIGTSTP
        {
            self.members.lend_terminal();
            self.members.signal_command(libc::SIGCONT);
        }
    }
}

fn next_stop_request(earlier: Option<Signal>, signal: i32) -> Option<Signal> {
    match signal {
        libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => Signal::try_from(signal).ok(),
        libc::SIGCONT => None,
        _ => earlier,
    }
}

/// The main thread may be blocked in a write to standard error, holding its lock.
fn exit_at_once(status: u8) -> ! {
    const WORDS: &[u8] = b"\nrtrace: ended at once; the trace may be cut short\n";
    let stderr = io::stderr();
    let mut room = [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)];
    if poll(&mut room, PollTimeout::ZERO) == Ok(1) {
        let _ = nix::unistd::write(&stderr, WORDS);
    }
    // SAFETY: ends the process without running exit handlers, which other threads could upset.
    unsafe { libc::_exit(status.into()) }
}
