"""The rows of the benchmark. Each measures one run of its work under one tracer."""

import json
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tracers import OUTPUT, Command, Job, Tracer

Measure = Callable[[Tracer, Job, float], float]
"""Given the tracer, what to ask of it and the share of the full work to do, returns a figure."""


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    job: Job
    measure: Measure
    unit: str = "s"
    slow_share: float = 1.0
    """The share of the work that slow tracers are given."""
    only: tuple[str, ...] = ()
    """The tracers that it is for, if not for all and the untraced run."""
    includes_start_up: bool = False


def run(command: Command) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"bench: {' '.join(command)[:200]} failed:\n{done.stderr}")
    return done.stdout


def seconds(command: Command) -> float:
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def dd(share: float) -> Command:
    return ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={int(1_000_000 * share)}"]


@cache
def files() -> str:
    """A tree of 2,000 files, of up to 40 kB."""
    for number in range(2000):
        path = Path(f"files/{number // 50}/{number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x" * (number * 20))
    return "files"


def tar(share: float) -> Command:
    # tar reads nothing when its archive is /dev/null.
    return ["tar", "cf", "/dev/zero", "--hard-dereference"] + [files()] * int(60 * share)


def timed(work: Callable[[float], Command]) -> Measure:
    return lambda tracer, job, share: seconds(tracer.command(job, work(share)))


def bystander(tracer: Tracer, job: Job, share: float) -> float:
    idle = tracer.command(job, ["sh", "-c", "echo; read line; exit 0"])
    with subprocess.Popen(idle, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as traced:
        assert traced.stdout is not None
        if not traced.stdout.readline():
            raise SystemExit(f"bench: {tracer.name} did not start")
        return seconds(dd(share))


def redis(tracer: Tracer, job: Job, share: float) -> float:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    server = tracer.command(job, ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""])
    with subprocess.Popen(server, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as traced:
        assert traced.stdout is not None
        if not any("Ready to accept" in line for line in traced.stdout):
            raise SystemExit("bench: Redis did not start")
        try:
            requests = str(int(100_000 * share))
            table = run(["redis-benchmark", "-p", port, "-t", "set", "-n", requests, "--csv"])
        finally:
            run(["redis-cli", "-p", port, "shutdown", "nosave"])
            traced.communicate()
    return float(table.splitlines()[-1].split(",")[1].strip('"'))


def fio(tracer: Tracer, job: Job, share: float) -> float:
    if not Path("fio.data").exists():
        Path("fio.data").write_bytes(b"x" * (64 << 20))
    options = "--name=cached --filename=fio.data --ioengine=io_uring --rw=randread --bs=4k --invalidate=0"
    amount = ["--output-format=json", f"--io_size={int(1024 * share)}m"]
    report = json.loads(run(tracer.command(job, ["fio", *options.split(), *amount])))
    return float(report["jobs"][0]["read"]["iops"])


def peak_memory(work: Callable[[float], Command]) -> Measure:
    def measure(tracer: Tracer, job: Job, share: float) -> float:
        run(["time", "-f", "%M", "-o", "peak"] + tracer.command(job, work(share)))
        return int(Path("peak").read_text()) * 1024 / 1e6

    return measure


def replay(tracer: Tracer, job: Job, share: float) -> float:
    rtrace = tracer.prefix[0]
    recording = f"{tracer.name}.recording"
    if not Path(recording).exists():
        run([rtrace, "--record", recording] + dd(share))
    spent = seconds([rtrace, "-i", recording, "-o", OUTPUT])
    return (tracer.calls_shown(job) or 0) / spent


def all_rows(programs: Path) -> list[Row]:
    def whole_run(name: str, description: str, job: Job, work: Callable[[float], Command], share: float) -> Row:
        return Row(name, description, job, timed(work), slow_share=share, includes_start_up=True)

    def threads(share: float) -> Command:
        return [str(programs / "busy"), "8", str(int(250_000 * share))]

    def stacks(tracer: Tracer, job: Job, share: float) -> float:
        return float(run(tracer.command(job, [str(programs / "paced"), str(int(100_000 * share))])))

    ours = ("rtrace", "baseline", "ptrace")
    return [
        whole_run("dd", "dd bs=1, 2,000,000 calls, full text to a file", Job.TEXT, dd, 0.05),
        whole_run("dd-summary", "the same with -s", Job.SUMMARY, dd, 0.05),
        whole_run("dd-unselected", "the same with -e connect (and --seccomp-bpf)", Job.UNSELECTED, dd, 1.0),
        whole_run("dd-json", "the same as JSON", Job.JSON, dd, 1.0),
        whole_run("dd-record", "the same with --record", Job.RECORD, dd, 1.0),
        whole_run("dd-last", "the same with --last 100ms too", Job.LAST, dd, 1.0),
        whole_run("tar", "tar of 120,000 warm files, full text", Job.TEXT, tar, 0.1),
        whole_run("tar-unselected", "the same with -e connect (and --seccomp-bpf)", Job.UNSELECTED, tar, 1.0),
        whole_run("threads", "8 threads, 2,000,000 getppid calls, full text", Job.TEXT, threads, 0.05),
        whole_run("true", "tracing true", Job.TEXT, lambda _: ["true"], 1.0),
        Row("bystander", "dd, untraced, while an idle process is traced", Job.TEXT, bystander),
        Row("redis", "Redis under redis-benchmark on loopback", Job.TEXT, redis, "requests/s", 0.2),
        Row("redis-wakers", "the same with --wakers", Job.WAKERS, redis, "requests/s", 0.2),
        Row("fio", "fio, cached 4 KiB reads through io_uring", Job.TEXT, fio, "reads/s", 0.05),
        Row("stacks", "one call with its stack, at 20,000 calls a second", Job.STACKS, stacks, "ns", 0.1),
        Row("replay", "printing a recording of dd", Job.TEXT, replay, "lines/s", only=("rtrace", "baseline")),
        Row("memory-true", "peak memory, tracing true", Job.TEXT, peak_memory(lambda _: ["true"]), "MB", only=ours),
        Row("memory-dd", "peak memory, tracing dd", Job.TEXT, peak_memory(dd), "MB", 0.25, only=ours),
        Row("memory-json", "the same as JSON", Job.JSON, peak_memory(dd), "MB", only=ours),
        Row("memory-summary", "the same with -s", Job.SUMMARY, peak_memory(dd), "MB", 0.25, only=ours),
        Row("memory-threads", "peak memory, tracing the threads", Job.TEXT, peak_memory(threads), "MB", 0.25, only=ours),
        Row("memory-tar", "peak memory, tracing tar", Job.TEXT, peak_memory(tar), "MB", 0.25, only=ours),
    ]
