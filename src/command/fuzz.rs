//! The way in for fuzzers: any bytes, as a recording or as the records inside one.

use std::io::{self, Write};

use regex::bytes::Regex;
use rtrace_beauty::Layouts;

use super::replay::Input;
use crate::report::{
    Format, Frames, GroupBy, Options, Report, SummaryOptions, WhyOptions, check,
    content_for_recording,
};
use crate::wire::StreamInfo;

/// Prints `data`, whose first two bytes choose the options, and shows `inspect` all that is printed,
/// with whether it should be JSON Lines. The rest is read both as a recording and as bare records,
/// since no fuzzer gets past a checksum.
pub fn fuzz(data: &[u8], inspect: fn(&[u8], bool)) {
    let Some((&choices, input)) = data.split_first_chunk() else {
        return;
    };
    let options = choose(choices);
    if check(&options).is_err() {
        return;
    }
    let out = || {
        Box::new(Inspector {
            inspect,
            is_json: options.format == Format::Json,
        })
    };
    // Refusing the input is as good an outcome as printing it.
    let _ = Input {
        name: String::new(),
        input,
        size: None,
        read_again: None,
    }
    .print(&options, out(), None);
    let info = StreamInfo {
        content: content_for_recording(&options),
        machine: Some(crate::arch::NATIVE),
        clock_offset: 0,
        layouts: Layouts::default(),
    };
    if let Ok(mut report) = Report::new(&options, &info, out()) {
        let _ = report.push(input);
        let _ = report.finish();
    }
}

fn choose([form, switches]: [u8; 2]) -> Options {
    use clap::ValueEnum;
    let (formats, groups) = (Format::value_variants(), GroupBy::value_variants());
    let on = |bit: u8| switches >> bit & 1 != 0;
    let by = groups.get(usize::from(form >> 4) % 8);
    Options {
        format: formats[usize::from(form & 15) % formats.len()],
        summary: by.map(|&by| SummaryOptions {
            by,
            with_trace: true,
            errnos: true,
            max_rows: None,
        }),
        tree: on(0),
        wall_clock: on(1),
        describe_fds: on(2),
        stacks: on(3),
        frames: if on(0) { Frames::All } else { Frames::Own },
        children: !on(4),
        paths: Vec::from_iter(on(5).then(|| "/etc".into())),
        grep: on(6).then(|| Regex::new("= ").ok()).flatten(),
        why: on(7).then_some(WhyOptions { branches: on(2) }),
        verbose: on(1),
        ..Options::default()
    }
}

struct Inspector {
    inspect: fn(&[u8], bool),
    is_json: bool,
}

impl Write for Inspector {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        (self.inspect)(lines, self.is_json);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
