//! Memory.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
