//! io_uring.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
