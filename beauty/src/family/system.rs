//! The system as a whole.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
