//! The output of strace's command line.

mod dump;
mod files;
pub mod lines;
mod prefix;
pub mod table;
