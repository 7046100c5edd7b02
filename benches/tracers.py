"""The tracers that are compared: how to ask each for the same thing, and count what it showed."""

import os
import subprocess
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

Command = list[str]
OUTPUT = "trace.out"
SYS_CONNECT = 42


class Job(Enum):
    TEXT = auto()
    JSON = auto()
    SUMMARY = auto()
    UNSELECTED = auto()
    STACKS = auto()
    RECORD = auto()
    WAKERS = auto()
    LAST = auto()


@dataclass(frozen=True)
class Tracer:
    name: str
    prefix: Command
    flags: dict[Job, Command]
    call_line: str = ""
    """A regex for a line of the output that stands for one call."""
    is_slow: bool = False

    def command(self, job: Job, traced: Command) -> Command:
        # A recording goes where the text would have gone.
        prefix = ["--record" if word == "-o" and job in (Job.RECORD, Job.LAST) else word for word in self.prefix]
        return prefix + self.flags[job] + traced

    def calls_shown(self, job: Job) -> int | None:
        if self.name == "floor":
            return int(Path(OUTPUT).read_text())
        if not self.call_line or job in (Job.SUMMARY, Job.RECORD, Job.LAST):
            return None
        grep = ["grep", "-acE", '"type":"syscall"' if job is Job.JSON else self.call_line, OUTPUT]
        return int(subprocess.run(grep, capture_output=True, env={**os.environ, "LC_ALL": "C"}).stdout)


UNTRACED = Tracer("untraced", [], {job: [] for job in Job})


def all_tracers(programs: Path, rtrace: str, perf: str, strace: str, baseline: str) -> list[Tracer]:
    common = {Job.TEXT: [], Job.UNSELECTED: ["-e", "connect"]}
    stopping = {Job.TEXT: [], Job.UNSELECTED: ["--seccomp-bpf", "-e", "connect"]}
    ours = {**common, Job.JSON: ["--json"], Job.SUMMARY: ["-s"], Job.STACKS: ["-k", "-e", "getppid"], Job.RECORD: []}
    call_line = r"\) += "
    return [
        Tracer(
            "floor",
            [str(programs / "floor"), str(programs / "floor.bpf.o"), OUTPUT],
            {Job.TEXT: ["-1"], Job.JSON: ["-1"], Job.SUMMARY: ["-1"], Job.UNSELECTED: [str(SYS_CONNECT)]},
        ),
        Tracer(
            "rtrace",
            [rtrace, "--backend", "bpf", "-o", OUTPUT],
            {**ours, Job.LAST: ["--last", "100ms"], Job.WAKERS: ["--wakers"]},
            call_line,
        ),
        Tracer("baseline", [baseline, "-o", OUTPUT], ours, call_line),
        Tracer(
            "ptrace",
            [rtrace, "--backend", "ptrace", "-o", OUTPUT],
            {**stopping, Job.SUMMARY: ["-s"]},
            call_line,
            is_slow=True,
        ),
        Tracer(
            "perf",
            [perf, "trace", "-o", OUTPUT],
            {**common, Job.SUMMARY: ["-s"], Job.STACKS: ["--call-graph", "dwarf", "-e", "getppid"]},
            call_line,
            is_slow=True,
        ),
        Tracer(
            "strace",
            [strace, "-f", "-o", OUTPUT],
            {**stopping, Job.SUMMARY: ["-c"]},
            call_line,
            is_slow=True,
        ),
    ]
