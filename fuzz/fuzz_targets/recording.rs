//! The recording reader, the timeline, the filters and every report.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| rtrace::fuzz(data, rtrace_fuzz::assert_printable));
