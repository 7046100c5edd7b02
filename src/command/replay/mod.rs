//! Prints a recording.

mod batches;
mod interrupt;
mod progress;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::loss::report_loss;
use crate::notice::notice;
use crate::output::{Destination, write_in_background};
use crate::process::signals;
use crate::report::{Excerpt, Flow, Format, Options, ReadAgain, Report, options_for_recording};
use crate::wire::recording::{ReadError, Reader};
use crate::wire::{Loss, Malformed, records};
use batches::{Batches, with_batches};
use progress::Progress;

pub fn run(input: &Path, destination: &Destination, options: &Options) -> Result<()> {
    signals::ignore_write_signals()?;
    let output = destination.open()?;
    let into_file = output.is_regular_file();
    let loss = write_in_background(output, |out| replay(input, options, out, into_file))?;
    report_loss(&loss, None);
    Ok(())
}

/// Also returns its name for messages. `-` is standard input.
pub fn open(path: &Path) -> Result<(String, File)> {
    let (name, input) = if path == "-" {
        let input = io::stdin().as_fd().try_clone_to_owned();
        ("standard input".to_owned(), input.map(File::from))
    } else {
        (format!("'{}'", path.display()), File::open(path))
    };
    let input = input.map_err(|error| anyhow!("cannot open {name}: {error}"))?;
    Ok((name, input))
}

/// `into_file` tells that `out` is a regular file. Of a damaged recording,
/// all that comes before the damage is printed, and then the error is returned.
fn replay(path: &Path, options: &Options, out: Box<dyn Write>, into_file: bool) -> Result<Loss> {
    let (name, input) = open(path)?;
    let metadata = input.metadata().ok().filter(|metadata| metadata.is_file());
    let size = metadata.map(|metadata| metadata.len());

    if options.last.is_some()
        || !options.shows_calls()
        || options.summary.is_some()
        || options.format == Format::Perfetto
    {
        interrupt::survive_the_first().context("cannot handle Ctrl-C")?;
    }
    let progress = Progress::new(size, into_file || !options.shows_calls());
    let read_again = size.and_then(|_| second_reading(&input));
    Input {
        name,
        input,
        size,
        read_again,
    }
    .print(options, out, progress)
}

/// The first reading reports any damage, so this one just stops there.
fn second_reading(input: &File) -> Option<ReadAgain> {
    // Unlike a copy of the descriptor, this has a position of its own.
    let file = File::open(format!("/proc/self/fd/{}", input.as_raw_fd())).ok()?;
    Some(Box::new(|each| {
        let Ok((mut reader, _)) = Reader::open(file) else {
            return;
        };
        while let Ok(Some(batch)) = reader.next_batch() {
            records(batch).flatten().for_each(|record| each(&record));
        }
    }))
}

pub struct Input<R> {
    pub name: String,
    pub input: R,
    /// `None` for a pipe.
    pub size: Option<u64>,
    pub read_again: Option<ReadAgain>,
}

enum End {
    Proper,
    /// After this many bytes.
    Interrupted(u64),
    Broken(ReadError),
}

impl<R: Read + Send> Input<R> {
    pub fn print(
        self,
        options: &Options,
        out: Box<dyn Write>,
        progress: Option<Progress>,
    ) -> Result<Loss> {
        let Input {
            name,
            input,
            size,
            read_again,
        } = self;
        let (mut reader, info) = Reader::open(input).map_err(|error| anyhow!("{name} {error}"))?;
        let options = options_for_recording(options, &info)
            .map_err(|lack| anyhow!("{name} did not capture {lack}"))?;
        let mut report = Report::new(&options, &info, out)?;
        if let Some(read_again) = read_again {
            report.may_read_again(read_again);
        }
        let mut excerpt = Excerpt::new(&options, &info)?;
        let is_pipe = size.is_none();
        let end = with_batches(&mut reader, is_pipe, |batches| {
            feed(batches, &mut excerpt, &mut report, is_pipe, progress)
        })?;
        (excerpt.give(|batch| report.push(batch).map(drop)))
            .with_context(|| format!("cannot print the end of {name}"))?;
        let loss = report.finish()?;
        excerpt.mention_if_unmatched();
        if let count @ 1.. = reader.left_out() {
            notice(format_args!(
                "{name} holds {count} records or sections that this rtrace does not know, and they are left out; use a newer rtrace"
            ));
        }
        // A compressed chunk cannot be read in part.
        let covered = match end {
            End::Broken(ReadError::CutShort(_)) => "every whole chunk",
            _ => "all",
        };
        let problem = match end {
            End::Proper => return Ok(loss),
            End::Interrupted(position) => format!("was read only to byte {position}, at Ctrl-C"),
            End::Broken(error) => error.to_string(),
        };
        let lost = match loss.calls {
            0 => String::new(),
            calls => format!(", less {calls} calls that were lost while recording"),
        };
        Err(anyhow!(
            "{name} {problem}. The output covers {covered} before that{lost}."
        ))
    }
}

fn feed(
    batches: Batches,
    excerpt: &mut Excerpt,
    report: &mut Report,
    is_pipe: bool,
    mut progress: Option<Progress>,
) -> Result<End> {
    for batch in batches {
        let batch = match batch {
            Ok(batch) => batch,
            Err(error) => return Ok(End::Broken(error)),
        };
        match (excerpt.take(&batch.records)).and_then(|records| report.push(records)) {
            Ok(_) if excerpt.found().is_some() => return Ok(End::Proper),
            Ok(Flow::More) if is_pipe => report.flush()?,
            Ok(Flow::More) => {}
            Ok(Flow::Enough) => return Ok(End::Proper),
            Err(error) if error.is::<Malformed>() => return Ok(End::Broken(batch.damage)),
            Err(error) => return Err(error),
        }
        // The recorder behind a pipe gets the same Ctrl-C, and ends its stream properly.
        if !is_pipe && interrupt::has_come() {
            return Ok(End::Interrupted(batch.position));
        }
        if let Some(progress) = &mut progress {
            progress.show(batch.position);
        }
    }
    Ok(End::Proper)
}
