//! The recording file.
