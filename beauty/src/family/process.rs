//! Processes, their ids and their scheduling.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
