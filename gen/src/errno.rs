//! Error numbers, with their messages.

use anyhow::{Result, ensure};

use crate::compiler::Compiler;
use crate::{constants, manifest};

const MANIFEST: &str = "[ERRORS]
headers: asm/errno.h
internal: include/linux/errno.h
E* !EWOULDBLOCK !EDEADLOCK";

pub struct Errno {
    pub number: u64,
    pub name: String,
    pub message: String,
}

pub fn all(compiler: &Compiler) -> Result<Vec<Errno>> {
    ensure!(
        cfg!(all(target_os = "linux", target_env = "gnu")),
        "the messages are glibc's, so this needs a glibc system"
    );
    let [mut entries, others @ ..] =
        constants::evaluate(&manifest::parse(MANIFEST)?, compiler)?.remove(0);
    ensure!(
        others.iter().all(|other| *other == entries),
        "the ABIs differ in their error numbers, but there is one table for all"
    );
    entries.sort();
    let errno = |(number, name): (u64, String)| {
        let message = message(i32::try_from(number)?, &name);
        Ok(Errno {
            number,
            name,
            message,
        })
    };
    entries.into_iter().map(errno).collect()
}

fn message(number: i32, name: &str) -> String {
    match name {
        "ERESTARTSYS" => "To be restarted if SA_RESTART is set".to_owned(),
        "ERESTARTNOINTR" => "To be restarted".to_owned(),
        "ERESTARTNOHAND" => "To be restarted if no handler".to_owned(),
        "ERESTART_RESTARTBLOCK" => "Interrupted by signal".to_owned(),
        _ => std::io::Error::from_raw_os_error(number)
            .to_string()
            .replace(&format!(" (os error {number})"), ""),
    }
}
