//! The flags of perf trace that rtrace lacks, and why.

/// Each reason reads on from "there is no FLAG; ".
#[rustfmt::skip]
pub const LACKING: &[(&str, &str)] = &[
    ("--bitmask-list", "a mask is always shown as numbers"),
    ("--bpf-summary", "the kernel counts the calls whenever the report and its filters allow it"),
    ("--no-bpf-summary", "the figures are the same whether or not the kernel counts the calls"),
    ("--comm", "each line always has its task's name"),
    ("--no-comm", "each line always has its task's name"),
    ("--force", "a recording is read whoever owns it"),
    ("--force-btf", "BTF already describes the structs that have no decoder"),
    ("--libtraceevent_print", "a tracepoint is always shown by its fields"),
    ("--map-dump", "rtrace loads no BPF programs but its own"),
    ("--print-sample", "--json shows all that is known of an event"),
    ("--proc-map-timeout", "the reading of a target's mappings has no time limit"),
    ("--show-cpu", "rtrace does not record the CPU of an event"),
    ("--syscalls", "syscalls are traced by default"),
    ("--tool_stats", "-v prints diagnostics, and loss is always reported"),
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    use super::*;
    use crate::cli::flags::Flags;

    /// What `perf trace -h` lists in perf 6.1, with the negations that its manual names.
    const OF_PERF_6_1: &str = "-a --all-cpus -C --cpu -D --delay -e --event -f --force -F --pf -G
        --cgroup -i --input -m --mmap-pages -o --output -p --pid -s --summary -S --with-summary -t
        --tid -T --time -u --uid -v --verbose --call-graph --comm --no-comm --duration
        --errno-summary --expr --failure --filter --filter-pids --kernel-syscall-graph
        --libtraceevent_print --map-dump --max-events --max-stack --min-stack --no-inherit
        --print-sample --proc-map-timeout --sched --show-on-off-events --sort-events --switch-off
        --switch-on --syscalls --no-syscalls --tool_stats";
    const OF_LATER_VERSIONS: &str = "--bitmask-list --bpf-summary --no-bpf-summary --force-btf
        --max-summary --show-cpu --summary-mode";

    fn own_flags() -> BTreeSet<String> {
        let (command, mut all) = (Flags::command(), BTreeSet::new());
        for flag in command.get_arguments() {
            let longs = flag
                .get_all_aliases()
                .into_iter()
                .flatten()
                .chain(flag.get_long());
            all.extend(longs.map(|name| format!("--{name}")));
            all.extend(flag.get_short().map(|letter| format!("-{letter}")));
        }
        all
    }

    #[test]
    fn the_docs_list_every_flag_of_perf_as_working_or_say_why_not() {
        let page = include_str!("../../docs/switching.md");
        let (_, table) = page.split_once("### Every flag of perf trace").unwrap();
        let (own, mut documented) = (own_flags(), Vec::new());
        for row in table.lines().filter(|line| line.starts_with("| `")) {
            let cells: Vec<&str> = row.split('|').map(str::trim).collect();
            let (state, note) = (cells[2], cells[3]);
            assert!(["Works", "Differs", "Refused"].contains(&state), "{row}");
            assert!(state == "Works" || !note.is_empty(), "{row}");
            for flag in cells[1].split(", ").map(|name| name.trim_matches('`')) {
                assert_eq!(own.contains(flag), state != "Refused", "{flag}");
                let has_reason = LACKING.iter().any(|lacking| lacking.0 == flag);
                assert_eq!(has_reason, state == "Refused", "{flag}");
                documented.push(flag);
            }
        }
        let lists = [OF_PERF_6_1, OF_LATER_VERSIONS].map(str::split_whitespace);
        let mut of_perf = Vec::from_iter(lists.into_iter().flatten());
        of_perf.sort_unstable();
        documented.sort_unstable();
        assert_eq!(documented, of_perf);
    }

    #[test]
    fn a_flag_that_is_lacking_is_refused_with_its_reason() {
        for (flag, reason) in LACKING {
            let words = ["rtrace", flag, "true"].map(Into::into);
            let error = crate::cli::parse(&words).err().unwrap();
            assert_eq!(error.to_string(), format!("there is no {flag}; {reason}"));
        }
    }
}
