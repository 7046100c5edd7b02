//! Waiting on descriptors.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
