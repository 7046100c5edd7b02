//! The failure report that follows a call.

use rtrace_beauty::{Dialect, Style};

use super::Options;
use super::spell::Spell;
use crate::timeline::CallEvent;
use crate::why;

/// Whole lines; in JSON, the member `why` after a comma. Nothing for a call with no evidence.
pub fn write_why(event: &CallEvent, options: &Options, style: &Style, out: &mut Vec<u8>) {
    let (Some(wanted), Some(evidence), Some(ret)) = (options.why, event.why, event.call.ret) else {
        return;
    };
    let view = why::View {
        json: style.dialect == Dialect::Json,
        branches: wanted.branches,
        verbose: options.verbose,
    };
    if view.json {
        out.text(",\"why\":");
    }
    why::write_report(evidence, ret, &view, out);
}
