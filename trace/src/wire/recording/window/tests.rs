use bytemuck::bytes_of;

use super::*;
use crate::wire::{CallBody, ExitBody, TaskBody, push_record};

/// A process that is born, makes one call and exits, all at the time `pid`.
fn short_life(pid: u32) -> Vec<u8> {
    let head = |kind, flags| Head {
        kind,
        flags,
        pid,
        tid: pid,
        time: pid.into(),
        ..Head::default()
    };
    let call = CallBody {
        args: [u64::from(pid).wrapping_mul(0x9e37_79b9_7f4a_7c15); 6],
        abi: rtrace_beauty::abi::Abi::X86_64.code(),
        ..CallBody::default()
    };
    let (mut out, task, exit) = (Vec::new(), TaskBody::default(), ExitBody::default());
    push_record(&mut out, head(kind::TASK, 0), &[bytes_of(&task)]);
    push_record(&mut out, head(kind::CALL, 0), &[bytes_of(&call)]);
    let last = head(kind::EXIT, flag::LAST_THREAD);
    push_record(&mut out, last, &[bytes_of(&exit)]);
    out
}

fn times_of_calls(window: &mut Window) -> Vec<u64> {
    let mut times = Vec::new();
    let read = window.read(|batch| {
        let heads = records(batch).map(|record| record.unwrap().head);
        let calls = heads.filter(|head| head.kind == kind::CALL && !head.has(flag::RESTATED));
        times.extend(calls.map(|head| head.time));
        Ok(())
    });
    read.unwrap();
    times
}

#[test]
fn it_holds_exactly_its_duration_and_no_call_twice_after_a_clear() {
    let mut window = Window::new(700, 128 << 10).unwrap();
    (1..=3000).for_each(|pid| window.push(&short_life(pid)).unwrap());
    assert_eq!(times_of_calls(&mut window), Vec::from_iter(2300..=3000));
    assert_eq!(window.shortened_to(), None);
    window.clear().unwrap();
    assert!(times_of_calls(&mut window).is_empty());
    window.push(&short_life(3001)).unwrap();
    assert_eq!(times_of_calls(&mut window), [3001]);
}

#[test]
fn endless_short_processes_stay_under_the_limit_which_shortens_the_window() {
    const LIMIT: usize = 256 << 10;
    const LAST: u32 = 40_000;
    let mut window = Window::new(u64::MAX, LIMIT).unwrap();
    let mut checkpoint_sizes = Vec::new();
    for pid in 1..=LAST {
        window.push(&short_life(pid)).unwrap();
        assert!(window.size <= LIMIT);
        if pid % (LAST / 2) == 0 {
            checkpoint_sizes.push(window.known.restate().len());
        }
    }
    assert_eq!(checkpoint_sizes[0], checkpoint_sizes[1]);
    let (times, last) = (times_of_calls(&mut window), u64::from(LAST));
    assert_eq!(times, Vec::from_iter(times[0]..=last));
    assert!(window.shortened_to().unwrap().abs_diff(last - times[0]) <= 1);
    assert!(times[0] > 1 && !window.has_forgotten());
}
