//! The output of strace's command line.

mod dump;
mod files;
mod forks_first;
pub mod lines;
mod mode;
mod prefix;
pub mod table;
