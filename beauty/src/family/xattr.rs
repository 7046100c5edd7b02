//! Extended attributes.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
