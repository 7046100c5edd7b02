//! The status of files and filesystems.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
