//! Finding what fixtures did in a trace of the perf format.

/// The pattern of the call that `mark(name)` makes.
pub fn mark(name: &str) -> String {
    format!("chdir(filename: \"{name}\") = -1 ENOENT (No such file or directory)")
}

/// The names of the trace's marks, sorted.
pub fn marks(trace: &str) -> Vec<&str> {
    let names = trace
        .lines()
        .filter_map(|line| line.split_once("chdir(filename: \"")?.1.split('"').next());
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    names
}
