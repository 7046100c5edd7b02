//! The bpf syscall.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
