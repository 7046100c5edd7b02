//! rtrace and its command as one job of a shell: their process groups, who has the terminal, and
//! stopping and going on together.

use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgrp, setpgid};

use super::{Child, Witness, relay, signals, terminal};

/// What the command is launched for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Target,
    /// It only sets how long the trace lasts, as in `rtrace -p 1234 sleep 5`.
    Timer,
}

/// While this lives, signals are passed on. Dropping it gives the terminal back.
pub struct Job(Arc<Members>);

impl Job {
    /// Must be called while rtrace has one thread, and before the command is released.
    ///
    /// With `shield_reader`, the witness and the command move to a new process group, which gets the
    /// terminal. Ctrl-C then spares the rest of the pipeline, such as a `gzip` that reads a recording.
    pub fn start(
        command: Option<Arc<Child>>,
        role: Role,
        witness: Option<Witness>,
        shield_reader: bool,
    ) -> Result<Job> {
        let shielded_by = witness.as_ref().filter(|_| shield_reader);
        let inner_group = shielded_by.map(Witness::pid);
        if let Some(group) = inner_group {
            setpgid(group, group).context("cannot make a process group")?;
            if let Some(command) = &command {
                command.join_group(group);
            }
        }
        let job = Job(Arc::new(Members {
            command,
            witness,
            inner_group,
        }));
        relay::start(Arc::clone(&job.0), role)?;
        job.0.lend_terminal();
        Ok(job)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.0.disband();
    }
}

pub(super) struct Members {
    pub command: Option<Arc<Child>>,
    pub witness: Option<Witness>,
    /// The group that has the terminal in place of rtrace's, if the reader is shielded.
    pub inner_group: Option<Pid>,
}

impl Members {
    /// The group that the command has moved to by itself, where the witness sees nothing.
    fn chosen_group(&self) -> Option<Pid> {
        let group = self.command.as_ref()?.group()?;
        (group != self.inner_group.unwrap_or_else(getpgrp)).then_some(group)
    }

    /// Passes on a signal that went to the witness's group, if the command is no longer in it.
    pub fn signal_chosen_group(&self, signal: i32) {
        if let Some((command, group)) = self.command.as_ref().zip(self.chosen_group()) {
            if group.as_raw() as u32 == command.pid() {
                signal_group(group, signal);
            } else {
                command.signal(signal);
            }
        }
    }

    /// Passes on a signal that reached only rtrace.
    pub fn signal_command(&self, signal: i32) {
        // Here it may as well have been sent to the whole job, as by `fg` or `kill %1`.
        if let Some(group) = self.inner_group {
            signal_group(group, signal);
            self.signal_chosen_group(signal);
        } else if let Some(command) = &self.command {
            command.signal(signal);
        }
    }

    pub fn lend_terminal(&self) {
        if let Some(group) = self.inner_group {
            terminal::hand_over(getpgrp(), group);
        }
    }

    /// Returns whether it had been lent.
    pub fn take_terminal_back(&self) -> bool {
        let own_group = self.command.as_ref().map(|command| command.pid() as i32);
        [self.inner_group, own_group.map(Pid::from_raw)]
            .into_iter()
            .flatten()
            .any(|group| terminal::hand_over(group, getpgrp()))
    }

    /// For a reader that was stopped for using the terminal while it was lent, as a pager would be.
    pub fn yield_terminal_to_reader(&self) -> bool {
        let yielded = self.inner_group.is_some() && self.take_terminal_back();
        if yielded {
            signal_group(getpgrp(), libc::SIGCONT);
        }
        yielded
    }

    /// Stops rtrace if the command has stopped, so that the shell sees the job stop. `request` is a
    /// stop signal that has just come; it counts by itself only when there is no command to follow.
    /// A command that has ended only since then got the signal, and chose not to stop.
    /// Returns the signal that rtrace stopped for, once it goes on.
    pub fn follow_stop(&self, request: Option<Signal>, command_had_ended: bool) -> Option<Signal> {
        let followed = self.command.as_ref();
        let Some(command) = followed.filter(|it| !it.has_own_session() && !command_had_ended)
        else {
            return request.inspect(|&signal| self.stop(signal));
        };
        if command.has_exited() {
            return None;
        }
        let (signal, group) = command.stopped_by().zip(command.group())?;
        let wants_terminal = matches!(signal, Signal::SIGTTIN | Signal::SIGTTOU);
        if wants_terminal && group != getpgrp() && terminal::hand_over(getpgrp(), group) {
            signal_group(group, libc::SIGCONT);
            return None;
        }
        // Unless a user at the terminal is waiting, it is better to go on tracing its children.
        if signal == Signal::SIGSTOP
            && request.is_none()
            && !terminal::foreground().is_some_and(|it| it == group || it == getpgrp())
        {
            return None;
        }
        self.witness.as_ref()?.watch_command().ok()?;
        // Unlike SIGSTOP, the kernel discards SIGTSTP where no shell is there to continue the job.
        self.stop(match signal {
            Signal::SIGSTOP => Signal::SIGTSTP,
            _ => signal,
        });
        Some(signal)
    }

    fn stop(&self, signal: Signal) {
        if self.inner_group.is_some() {
            self.take_terminal_back();
            // The shell waits for the whole pipeline to stop.
            signal_group(getpgrp(), signal as i32);
        }
        signals::take_default_action(signal);
    }

    pub fn is_disbanded(&self) -> bool {
        self.witness.as_ref().is_some_and(Witness::is_dismissed)
    }

    pub fn disband(&self) {
        if let Some(witness) = &self.witness {
            witness.dismiss();
            self.take_terminal_back();
        }
    }
}

fn signal_group(group: Pid, signal: i32) {
    // SAFETY: no memory is passed. nix has no type for real-time signals.
    unsafe { libc::killpg(group.as_raw(), signal) };
}
