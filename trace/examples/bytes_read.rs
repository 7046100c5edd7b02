use std::collections::BTreeMap;
use std::path::Path;

use rtrace_trace::{Descriptor, Event, ReadError, Recording, Value};

pub fn bytes_read(recording: &Path) -> Result<BTreeMap<String, u64>, ReadError> {
    let mut totals = BTreeMap::new();
    Recording::open(recording)?.for_each(|event| {
        let Event::Call(call) = event else { return };
        let Some(moved) = call.transfer() else { return };
        call.visit_arguments(&mut |_name: Option<&str>, value: Value| {
            if let Value::Fd { number, descriptor } = value
                && let Some(Descriptor::File(file)) = descriptor
                && moved.from == Some(number)
            {
                let path = String::from_utf8_lossy(&file.path).into_owned();
                *totals.entry(path).or_default() += moved.bytes;
            }
        });
    })?;
    Ok(totals)
}

fn main() -> Result<(), String> {
    let path = std::env::args()
        .nth(1)
        .ok_or("give the name of a recording")?;
    let totals = bytes_read(path.as_ref()).map_err(|error| format!("'{path}' {error}"))?;
    for (file, bytes) in totals {
        println!("{bytes:>12} {file:?}");
    }
    Ok(())
}
