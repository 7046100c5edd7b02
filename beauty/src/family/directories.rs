//! Directories and links.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
