//! Choosing the source of records.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::{Request, Source, Targets, bpf, ptrace};
use crate::process::Child;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// BPF where it can run, else ptrace for a launched command
    #[default]
    Auto,
    Bpf,
    Ptrace,
}

/// Makes the source that `request` asks for. It traces nothing yet.
pub fn open_source(request: Request, child: Option<Arc<Child>>) -> Result<Box<dyn Source>> {
    let backend = request.backend;
    if backend == Backend::Ptrace {
        return Ok(Box::new(ptrace::Tracer::new(request, child)?));
    }
    let error = match bpf::Tracer::load(request.clone(), child.clone()) {
        Ok(tracer) => return Ok(Box::new(tracer)),
        Err(error) if backend == Backend::Bpf || request.content.why => return Err(error),
        Err(error) => error.downcast::<bpf::Unavailable>()?,
    };
    match request.targets {
        _ if request.strace.takes_either_backend => {
            Ok(Box::new(ptrace::Tracer::new(request, child)?))
        }
        Targets::Command => {
            let tracer = ptrace::Tracer::new(request, child)?;
            Ok(Box::new(tracer.in_place_of_bpf(error.0.to_string())))
        }
        // ptrace slows a process a great deal, which nobody should do to a server by accident.
        Targets::Attach { .. } => Err(anyhow!(
            "{error} Or attach with --backend ptrace, which slows the process down."
        )),
        Targets::Named(_) | Targets::Everyone { .. } => Err(error.into()),
    }
}
