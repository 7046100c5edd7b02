//! `--record` and `-i`.
