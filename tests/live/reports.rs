//! Filters, summaries, the process tree and Perfetto output.
