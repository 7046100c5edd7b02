//! How a task ended.

use rtrace_beauty::json::{Object, Value};
use rtrace_beauty::signal_name;

use super::text::Append;

/// A wait status.
#[derive(Clone, Copy)]
pub struct Status(pub i32);

impl Status {
    fn code(self) -> Option<i32> {
        libc::WIFEXITED(self.0).then(|| libc::WEXITSTATUS(self.0))
    }

    fn write_signal(self, out: &mut Vec<u8>) {
        let number = libc::WTERMSIG(self.0);
        match signal_name(number) {
            Some(name) => out.text(name),
            None => out.number(number),
        };
    }

    /// The code, or the signal.
    pub fn write_word(self, out: &mut Vec<u8>) {
        match self.code() {
            Some(code) => _ = out.number(code),
            None => self.write_signal(out),
        }
    }

    pub fn write_text(self, out: &mut Vec<u8>) {
        if let Some(code) = self.code() {
            out.text("exited with ").number(code);
            return;
        }
        self.write_signal(out.text("killed by "));
        if libc::WCOREDUMP(self.0) {
            out.text(" (core dumped)");
        }
    }

    /// The member `status` and, for a killed task, `signal` and `core_dumped`.
    pub fn write_members(self, object: &mut Object) {
        object.member("status").nullable(self.code(), Value::number);
        if self.code().is_none() {
            object.member("signal").word(|out| self.write_signal(out));
            object
                .member("core_dumped")
                .boolean(libc::WCOREDUMP(self.0));
        }
    }
}
