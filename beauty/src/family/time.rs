//! Clocks and timers.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
