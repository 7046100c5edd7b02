//! Names of frames that come after their calls.

use super::*;

/// Two calls from addresses that turn out to have one name, and a third from one that gets none.
fn stream_with_late_names() -> Vec<u8> {
    let mut stream = Stream::default();
    let push_frame = |stream: &mut Stream, kind, function: &[u8], late_id| {
        let mut blob = Vec::new();
        let frame = Frame {
            function,
            offset: 0x10,
            late_id,
            guessed: !function.is_empty(),
            ..Frame::unknown(FrameKind::Jit)
        };
        frame.push(&mut blob);
        let head = stream.head(kind, 7, 0);
        push_blob(&mut stream.bytes, head, kind, &blob);
    };
    push_frame(&mut stream, kind::LATE_NAMES, b"", 0);
    for (late_id, ret) in [(1, 0), (2, -9), (3, 0)] {
        push_frame(&mut stream, kind::FRAMES, b"", late_id);
        stream.call(
            kind::CALL,
            0,
            CLOSE,
            ret,
            [MS, MS + u64::from(late_id) * MS],
        );
    }
    for late_id in [1, 2] {
        push_frame(&mut stream, kind::LATE_NAMES, b"void A.b()", late_id);
    }
    stream.bytes
}

fn print_late(options: &Options, bytes: &[u8], can_read_again: bool) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let info = StreamInfo {
        content: content_for_recording(options),
        machine: Some(crate::arch::NATIVE),
        clock_offset: 0,
        layouts: Layouts::default(),
    };
    let mut report = Report::new(options, &info, Box::new(file.try_clone().unwrap())).unwrap();
    if can_read_again {
        let bytes = bytes.to_vec();
        report.may_read_again(Box::new(move |each| {
            records(&bytes).flatten().for_each(|record| each(&record))
        }));
    }
    // Damage ends a stream, and what came before is still printed.
    let _ = report.push(bytes);
    report.finish().unwrap();
    file.rewind().unwrap();
    std::io::read_to_string(file).unwrap()
}

fn views_of_late_names() -> [Options; 3] {
    let stacks = Options {
        stacks: true,
        ..Options::default()
    };
    let folded = Options {
        format: Format::Folded,
        ..stacks.clone()
    };
    [stacks, folded, summary(GroupBy::Stack, Format::Json)]
}

#[test]
fn late_names_reach_summaries_and_the_lines_of_a_file() {
    let (bytes, [lines, folded, by_stack]) = (stream_with_late_names(), views_of_late_names());
    let text = print_late(&lines, &bytes, true);
    let frames: Vec<_> = text.lines().skip(1).step_by(2).map(str::trim).collect();
    assert_eq!(
        frames,
        [
            "void A.b() 0x10 (guessed)",
            "void A.b() 0x10 (guessed)",
            "? 0x10"
        ]
    );
    assert_eq!(
        print_late(&folded, &bytes, false),
        "a:\\33;[unknown];close 3000\na:\\33;void A.b() (guessed);close 3000\n"
    );
    let rows = print_late(&by_stack, &bytes, false);
    assert_eq!(rows, print_late(&by_stack, &bytes, true));
    assert_eq!(rows.matches("void A.b()").count(), 1, "{rows}");
}

#[test]
fn a_damaged_byte_among_late_names_leaves_json_and_text_whole() {
    let whole = stream_with_late_names();
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[position] ^= 0xff;
        for mut options in views_of_late_names() {
            options.frames = [Frames::Own, Frames::All][position % 2];
            let text = print_late(&options, &damaged, options.shows_calls());
            assert!(
                !text.contains(|letter: char| letter.is_control() && letter != '\n'),
                "{text:?}"
            );
            for line in text.lines().filter(|_| options.format == Format::Json) {
                serde_json::from_str::<Value>(line).unwrap();
            }
        }
    }
}
