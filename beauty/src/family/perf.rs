//! perf_event_open.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
