//! Attributes of files.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
