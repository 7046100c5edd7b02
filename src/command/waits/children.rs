//! Waits for a child process.

use super::model::{Blocked, Holder, Object, Wait};
use super::procfs::Task;
use super::survey::Survey;

/// The ids are those of the caller's PID namespace.
#[derive(Clone, Copy)]
pub enum Wanted {
    Any,
    Process(u32),
    /// 0 is the caller's own.
    Group(u32),
}

impl Wanted {
    pub fn by_wait4(pid: i32) -> Self {
        match pid {
            -1 => Self::Any,
            1.. => Self::Process(pid.unsigned_abs()),
            _ => Self::Group(pid.unsigned_abs()),
        }
    }

    pub fn by_waitid(kind: libc::idtype_t, id: u32) -> Self {
        match kind {
            libc::P_PID => Self::Process(id),
            libc::P_PGID => Self::Group(id),
            _ => Self::Any,
        }
    }
}

impl Survey {
    pub fn child_wait(&mut self, task: Task, wanted: Wanted) -> Option<Blocked> {
        let key = match wanted {
            Wanted::Any => [0; 3],
            Wanted::Process(id) => [1, id.into(), 0],
            Wanted::Group(id) => [2, id.into(), 0],
        };
        self.once(task, ("child", key), |survey| {
            let children = survey.children(task, wanted).into_iter();
            let holders: Vec<_> = children.map(Holder::process).collect();
            Some(Blocked::from(Wait {
                // A tracer also waits for tasks that are not its children, and a stopped child ends its wait.
                can_end_otherwise: holders.iter().any(is_traced),
                ..Wait::held_by(Object::Child, holders)
            }))
        })
    }

    /// For a thread that most likely waits for a child. `None` if it has none.
    pub fn guessed_child_wait(&mut self, task: Task) -> Option<Blocked> {
        self.once(task, ("some child", [0; 3]), |survey| {
            let children = survey.processes.children(task.pid).iter();
            let holders = children.map(|&pid| Holder::process(pid).guessed_if(true));
            let wait = Wait {
                can_end_otherwise: true,
                ..Wait::held_by(Object::Child, Vec::from_iter(holders))
            };
            (!wait.holders.is_empty()).then(|| wait.into())
        })
    }

    fn children(&mut self, task: Task, wanted: Wanted) -> Vec<u32> {
        let (depth, all) = (self.processes.depth(task), self.processes.all());
        let group = |pid| all.get(&pid).map(|stat| stat.group);
        let inner = |pid, name| Task::leader(pid).ids(name).get(depth).copied();
        let is_wanted = |&child: &u32| match wanted {
            Wanted::Any => true,
            Wanted::Process(id) if depth == 0 => child == id,
            Wanted::Process(id) => inner(child, "NSpid:") == Some(id),
            Wanted::Group(0) => group(child) == group(task.pid),
            Wanted::Group(id) => inner(child, "NSpgid:") == Some(id),
        };
        let children = self.processes.children(task.pid).iter().copied();
        children.filter(is_wanted).collect()
    }
}

fn is_traced(child: &Holder) -> bool {
    Task::leader(child.pid).ids("TracerPid:") != [0]
}
