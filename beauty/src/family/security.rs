//! seccomp, Landlock and security modules.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
