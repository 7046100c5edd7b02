//! System V IPC and message queues.

use crate::prelude::*;

pub static ROWS: &[Row] = &[];
