//! A user at an interactive shell, on a real pseudo-terminal.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::thread;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use tempfile::TempDir;

use super::pattern::tail;
use super::process::{PATIENCE, poll};
use super::{Backend, namespaces_as_user, rtrace_path, scratch};

pub const CTRL_C: &str = "\x03";
pub const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "prompt>";

/// The shell is process 1 of a PID namespace, in a scratch directory, and finds rtrace as `$RTRACE`.
pub struct Terminal {
    shell: Child,
    keyboard: File,
    directory: TempDir,
    /// How much of the screen the test has gone past.
    seen: usize,
}

impl Terminal {
    pub fn open() -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and(unlockpt(&master)).unwrap();
        let directory = scratch();
        let start = r#"exec setsid -c bash --norc -i <>"$0" >&0 2>&0"#;
        let device = ptsname_r(&master).unwrap();
        chown(&device, Backend::current().user(), None).unwrap();
        let shell = namespaces_as_user()
            .args(["env", "--default-signal", "sh", "-c"])
            .arg(format!("export PS1='{PROMPT}'; {start}"))
            .arg(device)
            .envs([("TERM", "dumb"), ("HISTFILE", ""), ("LC_ALL", "C")])
            .env("RTRACE", rtrace_path())
            .env_remove(super::process::DEBUGINFOD_URLS)
            .current_dir(&directory)
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        let keyboard = File::from(std::os::fd::OwnedFd::from(master));
        let mut display = keyboard.try_clone().unwrap();
        let mut screen = File::create(directory.path().join("screen")).unwrap();
        // It ends with an error once the shell has gone.
        thread::spawn(move || io::copy(&mut display, &mut screen));
        let mut terminal = Self {
            shell,
            keyboard,
            directory,
            seen: 0,
        };
        terminal.expect_prompt();
        terminal
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.press(&format!("{line}\n"))
    }

    /// Waits for `text`, and returns what came between the last such text and this one.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let mut unseen = String::new();
        poll(PATIENCE / 10, || {
            let screen = fs::read(self.path("screen")).unwrap();
            unseen = String::from_utf8_lossy(&screen[self.seen..]).into_owned();
            unseen.contains(text)
        });
        let Some((before, _)) = unseen.split_once(text) else {
            panic!("no '{text}' in\n{}", tail(&unseen));
        };
        self.seen += before.len() + text.len();
        before.to_owned()
    }

    #[track_caller]
    pub fn expect_prompt(&mut self) -> String {
        self.expect(PROMPT)
    }

    /// Runs a line to its end, and returns what the screen showed meanwhile.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.enter(line).expect_prompt()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
