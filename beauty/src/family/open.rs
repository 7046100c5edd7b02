//! Opening files.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
