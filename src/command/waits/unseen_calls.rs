//! What a thread waits for when its call cannot be read.
//!
//! Under Yama, which Ubuntu turns on, a user may not read the calls or memory even of their own
//! processes. They may still read the descriptors, and the kernel function in which a thread sleeps.

use super::descriptors::descriptors_of;
use super::model::{Blocked, Direction, Object, Wait};
use super::procfs::Task;
use super::survey::Survey;

impl Survey {
    pub fn waits_of_unseen_call(&mut self, task: Task, function: Option<&str>) -> Option<Blocked> {
        match function.map(|name| name.trim_start_matches("anon_")) {
            Some("pipe_read") => self.some_pipe(task, Direction::Read),
            Some("pipe_write") => self.some_pipe(task, Direction::Write),
            Some("do_wait" | "sigsuspend") => self.guessed_child_wait(task),
            Some(name) if name.contains("nanosleep") => Some(Blocked {
                has_timeout: true,
                ..Wait::on(Object::Timer).into()
            }),
            Some(name) if !name.contains("lock") && !name.contains("setlk") => None,
            _ => Some(self.listed_lock_wait(task)?.into()),
        }
    }

    /// Any of the process's pipes may be the one.
    fn some_pipe(&mut self, task: Task, direction: Direction) -> Option<Blocked> {
        self.once(task, ("pipes", [direction as u64, 0, 0]), |survey| {
            let mut waits = Vec::new();
            for at in descriptors_of(task).ok()? {
                let status = survey.descriptors.status(at);
                if status.is_some_and(|status| status.is(libc::S_IFIFO))
                    && survey.descriptors.is_open_for(at, direction)
                {
                    waits.push(survey.file_wait(at, status, Some(direction)));
                }
            }
            let is_guess = waits.len() > 1;
            let waits = waits.into_iter().map(|wait| Wait { is_guess, ..wait });
            Some(Blocked {
                waits: waits.collect(),
                ..Blocked::default()
            })
        })
    }
}
