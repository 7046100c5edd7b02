"""Runs the same work untraced and under each tracer in turn, and prints medians and their ratios."""

import argparse
import mmap
import os
import platform
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tracers import OUTPUT, UNTRACED, Tracer, all_tracers
from workloads import Row, all_rows, run, seconds

TRACERS = ["floor", "rtrace", "ptrace", "perf", "strace"]
# Attaching right after a detach waits for the kernel to finish that.
SETTLING_SECONDS = 0.1
# With fewer, start-up would hide what a call costs.
MANY_CALLS = 100_000
# More than any run needs for its output and its spool.
WARM_BYTES = 1280 << 20
HOLE_BYTES = 1 << 20


def parse_arguments() -> argparse.Namespace:
    rows = all_rows(Path())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {row.name:14} {row.description}" for row in rows),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="what to measure (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="runs to take the median of (default: 5)")
    parser.add_argument("--tracers", default=",".join(TRACERS), help="default: %(default)s")
    parser.add_argument("--full", action="store_true", help="give perf, strace and ptrace all of the work, not a share")
    parser.add_argument("--baseline", metavar="RTRACE", help="an earlier rtrace to measure beside this one")
    for program in ["--programs", "--rtrace", "--perf", "--strace"]:
        parser.add_argument(program, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.tracers = arguments.tracers.split(",")
    unknown = set(arguments.rows) - {row.name for row in rows} | set(arguments.tracers) - set(TRACERS)
    if unknown:
        parser.error(f"no such row or tracer: {', '.join(sorted(unknown))}")
    if arguments.baseline:
        arguments.baseline = os.path.abspath(arguments.baseline)
        arguments.tracers.append("baseline")
    return arguments


def hold_warm_memory() -> mmap.mmap:
    """A virtual machine gives free blocks of 2 MiB back to its host, and getting them again can cost a run
    a second. Smaller holes stay, and the kernel uses those first. They last as long as the result."""
    memory = mmap.mmap(-1, 2 * WARM_BYTES, mmap.MAP_PRIVATE)
    # A kernel without huge pages refuses this advice, and does not need it.
    with suppress(OSError):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    for start in range(0, len(memory), mmap.PAGESIZE):
        memory[start] = 1
    for start in range(0, len(memory), 2 * HOLE_BYTES):
        memory.madvise(mmap.MADV_DONTNEED, start, HOLE_BYTES)
    return memory


def measure_once(row: Row, tracer: Tracer, share: float) -> tuple[float, int | None]:
    """The row's figure, as for the full work, and the calls shown."""
    Path(OUTPUT).unlink(missing_ok=True)
    time.sleep(SETTLING_SECONDS)
    figure = row.measure(tracer, row.job, share)
    shown = tracer.calls_shown(row.job)
    if row.includes_start_up and share < 1:
        time.sleep(SETTLING_SECONDS)
        start_up = seconds(tracer.command(row.job, ["true"]))
        figure = start_up + (figure - start_up) / share
    return figure, shown


def measure_round(row: Row, runs: list[tuple[Tracer, float]], number: int) -> list[tuple[float, int | None]]:
    """The tracers go in reverse in every other round, since a run gains from the memory that the one before it freed."""
    step = -1 if number % 2 else 1
    return [measure_once(row, *each) for each in runs[::step]][::step]


def report(row: Row, tracers: list[Tracer], runs: int, full: bool) -> None:
    able = [each for each in [UNTRACED, *tracers] if row.job in each.flags]
    chosen = [each for each in able if each.name in row.only or not row.only]
    if not chosen:
        return
    shares = [row.slow_share if each.is_slow and not full else 1.0 for each in chosen]
    rounds = [measure_round(row, list(zip(chosen, shares)), number) for number in range(runs)]

    print(f"\n{row.name}: {row.description}")
    untraced = median(results[0][0] for results in rounds)
    figures: dict[str, float] = {}
    for tracer, share, results in zip(chosen, shares, zip(*rounds)):
        figure = figures[tracer.name] = median(figure for figure, _ in results)
        digits = 4 if row.unit == "s" else 0
        line = f"  {tracer.name:9}{figure:12,.{digits}f} {row.unit:10}"
        if not row.only:
            line += f"{figure / untraced:8.2f} x"
        if results[0][1] is not None:
            line += f"{min(shown for _, shown in results):12,} calls shown"
        if share < 1:
            line += f"  (from {share:.0%} of the work)"
        print(line, flush=True)
    if row.unit == "s":
        compare_times(figures)
    if row.includes_start_up:
        shown = [calls or 0 for (_, calls), share in zip(rounds[0], shares) if share == 1]
        print_cost_of_a_call(figures, max(shown))


def compare_times(times: dict[str, float]) -> None:
    for ours, theirs in [("rtrace", "floor"), ("rtrace", "baseline"), ("rtrace", "perf"), ("ptrace", "strace")]:
        if {ours, theirs} <= times.keys():
            share = times[ours] / times[theirs]
            added = (times[ours] - times["untraced"]) / (times[theirs] - times["untraced"])
            print(f"  {ours} took {share:.2f} of {theirs}'s time, and added {added:.2f} of what that added", flush=True)


def print_cost_of_a_call(times: dict[str, float], calls: int) -> None:
    if calls < MANY_CALLS:
        return
    costs = {name: spent / calls * 1e9 for name, spent in times.items()}
    untraced = costs.pop("untraced")
    added = ", ".join(f"{name} {cost - untraced:,.0f}" for name, cost in costs.items())
    print(f"  ns for each call: untraced {untraced:,.0f}; added by {added}", flush=True)


def describe_machine(tracers: list[Tracer], runs: int) -> None:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    print(f"{model}, {os.cpu_count()} CPUs, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")
    for program in dict.fromkeys(tracer.prefix[0] for tracer in tracers if tracer.name != "floor"):
        print(run([program, "--version"]).splitlines()[0])
    print("The rows named rtrace use its BPF backend, and those named ptrace its other one.")
    print(f"Medians of {runs}, with ratios to the untraced run. Calls shown are the fewest of any run.")
    print("Where a tracer did a share of the work, its time is scaled up, but for its start-up.")


def main() -> None:
    arguments = parse_arguments()
    programs = Path(arguments.programs)
    tracers = all_tracers(programs, arguments.rtrace, arguments.perf, arguments.strace, arguments.baseline)
    tracers = [each for each in tracers if each.name in arguments.tracers]
    describe_machine(tracers, arguments.runs)
    with hold_warm_memory(), tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for row in all_rows(programs):
            if row.name in arguments.rows or not arguments.rows:
                report(row, tracers, arguments.runs, arguments.full)


if __name__ == "__main__":
    main()
