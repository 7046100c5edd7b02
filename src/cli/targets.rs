//! Whom the flags ask to trace, and as which user a command runs.

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{Gid, Uid, User};

use super::flags::TargetFlags;
use super::overwrite;
use super::strace_hints::is_number;
use super::values::joined;
use crate::capture::{Names, Targets};
use crate::notice::notice;
use crate::process::Identity;
use crate::select::unpadded;

pub(super) fn targets(flags: &TargetFlags) -> Result<Targets> {
    if !flags.name.is_empty() {
        let globs = flags
            .name
            .iter()
            .flat_map(|list| unpadded(list).split([',', '\n']));
        let names = Names::new(&globs.map(unpadded).collect::<Vec<_>>());
        return Ok(Targets::Named(Box::new(names.context("bad --name")?)));
    }
    let has_ids = !flags.pid.is_empty() || !flags.tid.is_empty();
    let is_by_cpu = !flags.cpu.is_empty() && !has_ids;
    Ok(
        if flags.all || is_by_cpu || flags.uid.is_some() || flags.cgroup.is_some() {
            let uid = |name: &str| {
                name.parse()
                    .or_else(|_| find_user(name).map(|user| user.uid.as_raw()))
            };
            Targets::Everyone {
                uid: flags.uid.as_deref().map(uid).transpose()?,
                cgroup: flags.cgroup.clone(),
            }
        } else if has_ids {
            if let Some(word) = flags.command.first().and_then(|word| word.to_str())
                && is_number(word)
                && overwrite::find_program(word.as_ref()).is_none()
            {
                bail!(
                    "there is no command '{word}'; to give several ids, quote them, as in -p \"$(pidof NAME)\""
                );
            }
            let (processes, threads) = (joined(&flags.pid), joined(&flags.tid));
            let filtered = joined(&flags.filter_pids);
            if let Some(id) = processes
                .iter()
                .chain(&threads)
                .find(|id| filtered.contains(id))
            {
                notice(format_args!(
                    "{id} is in --filter-pids too, so its own calls are not shown"
                ));
            }
            Targets::Attach { processes, threads }
        } else {
            ensure!(
                !flags.command.is_empty(),
                "nothing to trace: give a command, or one of -p, -t, -a, -u and -G. See `rtrace --help`."
            );
            Targets::Command
        },
    )
}

pub(super) fn identity(text: &str) -> Result<Identity> {
    let Some((uid, gid)) = text.split_once(':') else {
        let user =
            find_user(text).map_err(|error| anyhow!("{error}; --run-as also takes UID:GID"))?;
        return Ok(Identity {
            uid: user.uid,
            gid: user.gid,
            name: Some(user.name),
        });
    };
    // To the kernel, all ones is no id.
    let id = |text: &str| text.trim().parse().ok().filter(|&id| id != u32::MAX);
    let (uid, gid) = id(uid).zip(id(gid)).with_context(|| {
        format!("--run-as takes a user, or two numbers as in 1000:1000, not '{text}'")
    })?;
    Ok(Identity {
        uid: Uid::from_raw(uid),
        gid: Gid::from_raw(gid),
        name: None,
    })
}

fn find_user(name: &str) -> Result<User> {
    let user = match name.parse() {
        Ok(uid) => User::from_uid(Uid::from_raw(uid)),
        Err(_) => User::from_name(name),
    };
    user.ok()
        .flatten()
        .with_context(|| format!("no such user: {name}"))
}
