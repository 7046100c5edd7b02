//! `-D`, `--switch-on` and `--switch-off`.

use anyhow::{Context, Result, ensure};

use super::flags::Flags;
use super::report_options::parse_events;
use crate::report::{Switch, Window};
use crate::select::Selection;

pub fn of(flags: &Flags) -> Result<Option<Window>> {
    let filter = &flags.filter;
    let parse = |list: &Option<String>, flag: &'static str| {
        let parsed = list.as_ref().map(|list| switch(flags, list));
        parsed.transpose().context(flag)
    };
    let window = Window {
        delay: filter.delay.unwrap_or(0),
        on: parse(&filter.switch_on, "--switch-on")?,
        off: parse(&filter.switch_off, "--switch-off")?,
        shows_switches: filter.show_on_off_events,
    };
    let has_switch = window.on.is_some() || window.off.is_some();
    ensure!(
        has_switch || !window.shows_switches,
        "--show-on-off-events needs --switch-on or --switch-off"
    );
    Ok((has_switch || window.delay > 0).then_some(window))
}

fn switch(flags: &Flags, list: &String) -> Result<Switch> {
    let mut events = parse_events(flags, std::slice::from_ref(list))?;
    ensure!(events.signals.is_none(), "a signal cannot turn a switch");
    ensure!(
        events.syscalls != Selection::NONE || events.tracepoints.names_any(),
        "the list selects nothing"
    );
    events.tracepoints.narrow();
    Ok(Switch {
        syscalls: events.syscalls,
        tracepoints: events.tracepoints,
    })
}
