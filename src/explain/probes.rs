//! Finds the function that made an error, from real return values.

use std::cmp::Reverse;

use super::{Call, Explanation, Returned, Tree, errno_in};
use crate::wire::evidence::{CallLog, Function, Returns};

/// How many unprobed functions a report names.
const NAMED_CALLEES: usize = 3;
const MAX_CARRIERS: usize = 8;

/// What a function's return register means.
fn returned(returns: Returns, register: u64) -> Returned {
    let number = match returns {
        Returns::Nothing => return Returned::Unknown,
        Returns::Bool => return Returned::Bool(register as u8 != 0),
        Returns::Byte => (register as u8).into(),
        Returns::Short => (register as u16).into(),
        Returns::Int => (register as i32).into(),
        Returns::Unknown if register >> 32 == 0 => (register as i32).into(),
        Returns::Long | Returns::Pointer | Returns::Unknown => register as i64,
    };
    match (errno_in(number), returns) {
        (Some(errno), _) => Returned::Error(errno),
        (None, Returns::Pointer) => Returned::Pointer(register),
        (None, Returns::Unknown) => Returned::Unknown,
        (None, _) => Returned::Number(number),
    }
}

pub(super) fn explain(log: &CallLog, errno: u16) -> Explanation<'_> {
    let calls = log.calls.iter().map(|call| {
        let function = &log.functions[call.function];
        let returned = call
            .value
            .map_or(Returned::Unknown, |value| returned(function.returns, value));
        Call {
            function: &function.name,
            depth: call.depth.into(),
            returned,
        }
    });
    let mut found = Explanation {
        tree: Tree(calls.collect()),
        ..Explanation::default()
    };
    if log.thinned {
        found
            .partial
            .push("the call was long, so later functions that succeeded are left out");
    }
    if log.overflowed {
        found
            .partial
            .push("the call was too long or too deep for the log, so functions are missing");
    }
    if log.skipped {
        found.partial.push(
            "the kernel may have skipped probes during the call, so functions may be missing",
        );
    }
    let search = Search {
        log,
        tree: &found.tree,
        errno,
    };
    let outer_calls = found.tree.children(None);
    let Some(outermost) = search.last_failure(&outer_calls) else {
        found.deeper = search.missed_return(outer_calls);
        if found.deeper.is_none() && !log.skipped {
            found.notes.push(
                "no probed function returned this error: seccomp refused the call, the kernel \
                     does not have it, or it began before tracing did"
                    .into(),
            );
        }
        return found;
    };
    let (origin, carriers) = search.follow_carriers(search.descend(outermost));
    found.deeper = search.doubt(origin, &carriers);
    if let Some(handled) = search.last_failure(&found.tree.children(Some(origin))) {
        let (callee, origin) = (
            found.tree.0[handled].function,
            found.tree.0[origin].function,
        );
        found.notes.push(format!(
            "{callee} returned the same error earlier, but {origin} seems to have carried on"
        ));
    }
    if let Some(&last) = carriers.first() {
        let carrier = found.tree.0[last].function;
        found.notes.push(format!(
            "the error was stored, and {carrier} returned it later"
        ));
    }
    (found.origin, found.carriers) = (Some(origin), carriers);
    found
}

struct Search<'a> {
    log: &'a CallLog,
    tree: &'a Tree<'a>,
    errno: u16,
}

impl Search<'_> {
    fn function(&self, call: usize) -> &Function {
        &self.log.functions[self.log.calls[call].function]
    }

    fn failed(&self, call: usize) -> bool {
        self.tree.0[call].returned == Returned::Error(self.errno)
    }

    fn has_constant(&self, call: usize) -> bool {
        self.function(call).errors.contains(&self.errno)
    }

    fn last_failure(&self, calls: &[usize]) -> Option<usize> {
        calls.iter().copied().rfind(|&call| self.failed(call))
    }

    /// Follows the error down from `call` through the callees that returned it. A callee's error
    /// counts as handled if its caller can make that error too, and went on to another step that
    /// could have failed. What cleans up after a failure returns no status and so has no probe, but
    /// what it calls may have one: only direct callees are steps.
    fn descend(&self, mut call: usize) -> usize {
        loop {
            let children = self.tree.children(Some(call));
            let Some(source) = self.last_failure(&children) else {
                return call;
            };
            let carried_on = children.iter().any(|&later| {
                let function = self.function(later);
                later > source
                    && self.log.calls[later].direct
                    && matches!(function.returns, Returns::Int | Returns::Long)
                    && !function.errors.is_empty()
            });
            if carried_on && self.has_constant(call) {
                return call;
            }
            call = source;
        }
    }

    /// A function without the error in its code read it from memory or from an argument. Looks
    /// back for the call that made it, or else the earliest that returned it, and lists the
    /// carriers, last first.
    fn follow_carriers(&self, mut call: usize) -> (usize, Vec<usize>) {
        let mut carriers = Vec::new();
        while !self.has_constant(call) && carriers.len() < MAX_CARRIERS {
            // Calls end in the order of their ends, and inner ones before outer ones.
            let ended = |call: usize| (self.tree.end(call), Reverse(call));
            let limit = ended(call);
            let earlier = (0..limit.0).filter(|&other| self.failed(other)).map(ended);
            let Some((_, Reverse(source))) = earlier.filter(|&end| end < limit).max() else {
                break;
            };
            carriers.push(call);
            call = self.descend(source);
        }
        (call, carriers)
    }

    /// The reasons why the error may have been made below `origin`.
    fn doubt(&self, origin: usize, carriers: &[usize]) -> Option<String> {
        let name = &self.function(origin).name;
        let computed = (!self.has_constant(origin)).then(|| {
            format!("{name} computed the error, or took it from code that was not probed")
        });
        // The link between a carrier and an earlier error is a guess if it has unseen sources.
        let unseen = self
            .unseen_callees(origin)
            .or_else(|| self.unseen_callees(*carriers.first()?));
        // The calls that would have been followed instead, had they been seen to fail.
        let rivals = carriers.iter().chain([&origin]).flat_map(|&call| {
            let callers = self.tree.ancestry(call);
            let callees = callers.flat_map(|caller| self.tree.children(Some(caller)));
            callees.filter(move |&callee| callee > call)
        });
        let skipped = self
            .log
            .skipped
            .then(|| "a function whose probes were skipped may have made the error".into());
        let reasons = [computed, unseen, self.missed_return(rivals), skipped];
        let reasons: Vec<String> = reasons.into_iter().flatten().collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    fn missed_return(&self, calls: impl IntoIterator<Item = usize>) -> Option<String> {
        let missed = calls
            .into_iter()
            .find(|&call| self.log.calls[call].value.is_none())?;
        let name = &self.function(missed).name;
        Some(format!("the return of {name} was missed"))
    }

    fn unseen_callees(&self, call: usize) -> Option<String> {
        let function = self.function(call);
        let named = function
            .unprobed
            .iter()
            .take(NAMED_CALLEES)
            .map(String::as_str);
        let unseen: Vec<&str> = named
            .chain((function.unprobed.len() > NAMED_CALLEES).then_some("others"))
            .chain(
                function
                    .calls_pointers
                    .then_some("targets of function pointers"),
            )
            .collect();
        (!unseen.is_empty()).then(|| {
            format!(
                "{} can call code that has no probe ({})",
                function.name,
                unseen.join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::testing::call_log;

    fn origin(log: &CallLog) -> &str {
        let found = explain(log, 22);
        found.tree.0[found.origin.unwrap()].function
    }

    #[test]
    fn the_origin_is_the_deepest_call_whose_error_came_back() {
        let log = call_log(&[
            ("sys", -22),
            (" first*", -22),
            (" second*", -22),
            ("  leaf*", -22),
            (" put", 0),
        ]);
        assert_eq!(origin(&log), "leaf");
        assert_eq!(explain(&log, 22).deeper, None);
    }

    #[test]
    fn an_error_that_was_handled_or_translated_is_not_the_origin() {
        assert_eq!(
            origin(&call_log(&[("sys*", -22), (" try", 0), ("  leaf*", -22)])),
            "sys"
        );
        assert_eq!(origin(&call_log(&[("sys*", -22), (" lookup*", -2)])), "sys");
        let log = call_log(&[("sys*", -22), (" fast*", -22), (" slow*", 0)]);
        assert_eq!(origin(&log), "sys");
        assert_eq!(
            explain(&log, 22).notes,
            ["fast returned the same error earlier, but sys seems to have carried on"]
        );
    }

    #[test]
    fn a_stored_error_is_followed_back_to_its_maker() {
        let log = call_log(&[
            ("sys", -22),
            (" submit", 0),
            ("  check*", -22),
            ("  next", -22),
            (" finish", -22),
        ]);
        assert_eq!(origin(&log), "check");
        assert_eq!(explain(&log, 22).carriers, [4, 3]);
    }

    #[test]
    fn unprobed_callees_and_foreign_errors_are_admitted() {
        let mut log = call_log(&[("sys", -22), (" leaf*", -22)]);
        log.functions[1].unprobed.push("hidden".into());
        assert_eq!(
            explain(&log, 22).deeper.unwrap(),
            "leaf can call code that has no probe (hidden)"
        );
        assert!(explain(&call_log(&[("sys", -22)]), 22).deeper.is_some());
        assert_eq!(explain(&call_log(&[]), 22).origin, None);
    }

    #[test]
    fn what_an_unprobed_cleanup_calls_is_not_a_further_step() {
        let mut log = call_log(&[("get_tree*", -22), (" fill_super*", -22), (" sync*", 0)]);
        log.calls[2].direct = false;
        assert_eq!(origin(&log), "fill_super");
        assert!(explain(&log, 22).notes.is_empty());
    }

    #[test]
    fn an_error_without_a_known_maker_is_followed_back_to_its_first_return() {
        let log = call_log(&[
            ("sys", -22),
            (" getname", -22),
            ("  copy", -22),
            (" lookup", -22),
        ]);
        assert_eq!(origin(&log), "copy");
        let found = explain(&log, 22);
        assert_eq!(found.carriers, [3]);
        assert!(found.deeper.unwrap().starts_with("copy computed the error"));
    }

    #[test]
    fn a_missed_return_is_admitted_if_it_could_change_the_origin() {
        let doubt = |missed: usize| {
            let mut log = call_log(&[
                ("sys", -22),
                (" before", 0),
                (" check*", -22),
                ("  inner*", 0),
                (" after", 0),
            ]);
            log.calls[missed].value = None;
            explain(&log, 22).deeper
        };
        assert_eq!(doubt(1), None);
        for (missed, name) in [(0, "sys"), (3, "inner"), (4, "after")] {
            assert_eq!(
                doubt(missed),
                Some(format!("the return of {name} was missed"))
            );
        }
    }

    #[test]
    fn skipped_probes_are_admitted_and_not_blamed_on_seccomp() {
        let mut log = call_log(&[("sys*", -22)]);
        log.skipped = true;
        let found = explain(&log, 22);
        assert!(found.partial[0].contains("skipped") && found.deeper.unwrap().contains("skipped"));
        assert!(explain(&log, 2).notes.is_empty());
    }

    #[test]
    fn a_computed_error_and_unprobed_code_are_both_admitted() {
        let mut log = call_log(&[("connect", -22)]);
        log.functions[0].calls_pointers = true;
        assert_eq!(
            explain(&log, 22).deeper.unwrap(),
            "connect computed the error, or took it from code that was not probed; \
             connect can call code that has no probe (targets of function pointers)"
        );
    }
}
