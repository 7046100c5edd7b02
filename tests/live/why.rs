//! The failure report of `--why`.
