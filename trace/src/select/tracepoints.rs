//! The words of `-e` that name kernel tracepoints, such as `sched:sched_switch` and `sched:*`.

use anyhow::{Result, anyhow, bail, ensure};
use globset::{GlobBuilder, GlobMatcher};

#[derive(Clone, Debug, Default)]
pub struct TracepointPatterns {
    /// `None` if `-e` had no plain list at all, which chooses all that a recording holds.
    added: Option<Vec<GlobMatcher>>,
    removed: Vec<GlobMatcher>,
}

impl TracepointPatterns {
    pub(super) fn is_meant(word: &str) -> bool {
        word.contains(':') && !word.starts_with('/') && !word.contains('=')
    }

    /// From now on, only what is added is chosen.
    pub fn narrow(&mut self) {
        self.added.get_or_insert_default();
    }

    pub(super) fn add(&mut self, word: &str, is_negated: bool) -> Result<()> {
        let lower = word.to_lowercase();
        if let Some(name) = lower.strip_prefix("syscalls:") {
            let name = name
                .strip_prefix("sys_enter_")
                .or(name.strip_prefix("sys_exit_"));
            let name = name.unwrap_or("openat");
            bail!("-e takes syscalls by their plain names, as in -e '{name}', and not as '{word}'");
        }
        let glob = GlobBuilder::new(word).case_insensitive(true).build();
        let glob = glob.map_err(|error| anyhow!("bad pattern '{word}': {}", error.kind()))?;
        match is_negated {
            true => &mut self.removed,
            false => self.added.get_or_insert_default(),
        }
        .push(glob.compile_matcher());
        Ok(())
    }

    /// Whether `-e` had a plain list, be it of syscalls alone.
    pub fn is_narrowed(&self) -> bool {
        self.added.is_some()
    }

    pub fn names_any(&self) -> bool {
        self.first().is_some()
    }

    /// As it was typed.
    pub fn first(&self) -> Option<&str> {
        Some(self.added.as_ref()?.first()?.glob().glob())
    }

    pub fn matches(&self, name: &str) -> bool {
        let any_of = |globs: &Vec<GlobMatcher>| globs.iter().any(|glob| glob.is_match(name));
        self.added.as_ref().is_none_or(any_of) && !any_of(&self.removed)
    }

    /// The first added pattern that matches none of `names`.
    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Option<&str> {
        first_unmatched(self.added.as_ref()?, names)
    }

    /// Whether the negated patterns take away all of `names` that the others choose.
    pub fn cancel_out<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> bool {
        self.names_any() && !names.any(|name| self.matches(name))
    }

    /// Requires each pattern to match one of `names`, which are all that there are, and one to be left.
    pub fn check<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let removed = || first_unmatched(&self.removed, names.clone());
        let Some(word) = self.unmatched(names.clone()).or_else(removed) else {
            ensure!(
                !self.cancel_out(names),
                "a negated -e leaves out every tracepoint that '{}' matches",
                self.first().unwrap_or_default()
            );
            return Ok(());
        };
        let plain = word.trim_matches('*').to_lowercase();
        let event = plain.split_once(':').map_or("", |parts| parts.1);
        // A slip of one letter comes first, then a name that holds the event's.
        let nearest = names.min_by_key(|name| {
            let distance = strsim::damerau_levenshtein(&plain, name);
            (distance > 1, !name.contains(event), distance)
        });
        bail!(
            "no tracepoint matches '{word}'; did you mean '{}'? `rtrace --list '*:*'` lists them",
            nearest.unwrap_or_default()
        )
    }
}

fn first_unmatched<'a>(
    globs: &[GlobMatcher],
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<&str> {
    let is_unmatched = |glob: &&GlobMatcher| !names.clone().any(|name| glob.is_match(name));
    Some(globs.iter().find(is_unmatched)?.glob().glob())
}

#[cfg(test)]
mod tests {
    use crate::select::{Events, Selection};

    const NAMES: [&str; 3] = [
        "sched:sched_switch",
        "sched:sched_waking",
        "task:task_rename",
    ];

    fn parse(values: &[&str]) -> Events {
        Events::parse(&Vec::from_iter(values.iter().map(ToString::to_string))).unwrap()
    }

    #[test]
    fn patterns_add_up_and_select_no_syscall() {
        let chosen = |values: &[&str]| NAMES.map(|name| parse(values).tracepoints.matches(name));
        assert_eq!(chosen(&[" SCHED:* , task:task_rename"]), [true; 3]);
        assert_eq!(chosen(&["*:*", "!*:sched_w*"]), [true, false, true]);
        assert_eq!(
            chosen(&["sched:sched_{switch,waking}"]),
            [true, true, false]
        );
        assert_eq!(chosen(&["read"]), [false; 3]);
        assert_eq!(chosen(&["!read,task:*"]), [true, true, false]);
        assert_eq!(parse(&["sched:*"]).syscalls, Selection::NONE);
        assert_eq!(parse(&["sched:*,read"]).syscalls, parse(&["read"]).syscalls);
    }

    #[test]
    fn a_pattern_that_matches_nothing_gets_advice() {
        for word in ["sched:sched_swich", "sched:switch"] {
            let error = parse(&[word]).tracepoints.check(NAMES.into_iter());
            let error = error.unwrap_err().to_string();
            assert!(error.contains("mean 'sched:sched_switch'?"), "{error}");
        }
    }
}
