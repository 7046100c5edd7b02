//! Notification of changes to files.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
