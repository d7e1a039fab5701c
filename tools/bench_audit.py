"""Times whole audits in one run: against a baseline harness, an interpreter's start, Docker and an earlier commit.

    python tools/bench_audit.py [--baseline reset_audit.py] [--docker] [--against COMMIT] [--limit 5]

Without --limit the standard suite is used. Keep the machine quiet while it runs.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import dataclass
from pathlib import Path

from envaudit.audit.checks import PHASES
from envaudit.stacks.spec import DEFAULT_FAMILIES, parse_stack
from envaudit.stacks.uv import BASE_PYTHON
from envaudit.stacks.venv import build_venv
from envaudit.worker.process.processes import proc_bytes

BASELINE_PHASES = "probe,check,gen,replay,perf"
CHECKOUT = Path(__file__).resolve().parents[1]
SMALL_TARGET, SMALL_ROUNDS = "CartPole-v1", 5
NO_COUNTS = ("--counter", "none")
VARIABLES = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# The baseline can only take the first N of each family, so its listing is narrowed from outside.
NARROWED_BASELINE = """
import importlib.util, json, sys
spec = importlib.util.spec_from_file_location("baseline", sys.argv.pop(1))
baseline = importlib.util.module_from_spec(spec)
spec.loader.exec_module(baseline)
wanted, call = json.loads(sys.argv.pop(1)), baseline.Runner.call
def narrowed(self, phase, *arguments, **keywords):
    reply = call(self, phase, *arguments, **keywords)
    if phase == "list":
        reply["data"] = [row for row in reply["data"] if row["id"] in wanted]
    return reply
baseline.Runner.call = narrowed
baseline.main()
"""


@dataclass(frozen=True)
class Timed:
    wall: float
    cpu: float
    results: dict

    def column(self, read):
        return {row["id"]: read(row) for row in self.results["environments"]}


def host_peak_mb(process):
    """Waits for the process. The peak that the system reports at its end would be that of its largest descendant."""
    peak_bytes = 0
    while process.poll() is None:
        peak_bytes = proc_bytes(f"/proc/{process.pid}/status", b"VmHWM:") or peak_bytes
        time.sleep(0.2)
    return peak_bytes / 2**20


def timed(title, command, folder):
    """Prints the wall time, with that of a fixed loop beside it: a shared machine's speed drifts."""
    loop = statistics.median(timeit.repeat("sum(n * n for n in range(1_000_000))", number=1, repeat=9))
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    with subprocess.Popen([*command, "--out", folder], env=VARIABLES, cwd=folder.parent, **QUIET) as process:
        peak_mb = host_peak_mb(process)
    assert process.returncode == 0, f"{title} ended with status {process.returncode}"
    wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{title}: {wall:.1f} s, host process {peak_mb:.0f} MB (fixed loop before it: {loop * 1e3:.0f} ms)")
    return Timed(wall, cpu, json.loads((folder / "results.json").read_text()))


def time_whole(command, work):
    """The command ends with a runtime."""
    runtime, untimed = command[-1], [*command, "--phases", ",".join(set(PHASES) - {"perf"})]
    whole = timed(f"all phases, {runtime}", [*command, "--fresh"], work / f"whole-{runtime}")
    timed("again without perf, with the verdicts reused", untimed, work / f"again-{runtime}")
    return whole


def seconds_of(command, folder, **variables):
    started = time.monotonic()
    subprocess.run(command, env={**VARIABLES, **variables}, cwd=folder, check=True, **QUIET)
    return time.monotonic() - started


def time_small_audit(audit, python, work):
    """In turn, so that the machine's drift reaches all alike."""
    five = [*audit, SMALL_TARGET, "--stack", "core", "--runtime", "venv", "--fresh", "--phases", BASELINE_PHASES]
    commands = {"start": [python, "-c", "import gymnasium"], "with": five, "without": [*five, *NO_COUNTS]}
    rounds = [{name: seconds_of(command, work) for name, command in commands.items()} for _ in range(SMALL_ROUNDS)]
    seconds = {name: statistics.median(taken[name] for taken in rounds) for name in commands}
    print(f"an interpreter that imports gymnasium: {seconds['start']:.3f} s")
    for name in ("with", "without"):
        print(f"  {SMALL_TARGET} {name} counts: {seconds[name]:.2f} s, {seconds[name] / seconds['start']:.1f} starts")


def time_fresh_clones(commit, work):
    """Each has empty caches, and no Docker."""
    seconds = {}
    for number, revision in enumerate((commit, "HEAD")):
        clone = work / f"clone-{number}"
        subprocess.run(["git", "clone", "--quiet", CHECKOUT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", revision], cwd=clone, check=True)
        caches = {name: str(work / f"{name}-{number}") for name in ("ENVAUDIT_CACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR")}
        make = ["make", "audit", "ARGS=--runtime venv", f"PYTHON={BASE_PYTHON}"]
        seconds[revision] = seconds_of(make, clone, **caches)
        print(f"make audit from a fresh clone of {revision}: {seconds[revision]:.0f} s")
    print(f"  {seconds['HEAD'] / seconds[commit]:.2f} times as long")


def report_share(run, workers):
    shares = {name: seconds / run.cpu for name, seconds in run.results["meta"]["cpu_seconds"].items()}
    print(
        f"  {run.cpu:.0f} CPU s: {shares['environment_calls']:.1%} in environments' calls, "
        f"{shares['environment_imports']:.1%} importing their packages, "
        f"{shares['diagnosis']:.1%} running them to explain findings, "
        f"{shares['counting']:.1%} running them under the counter, "
        f"{1 - sum(shares.values()):.1%} outside environment code; "
        f"{workers} cores were busy for {run.cpu / run.wall / workers:.1%} of the run"
    )


def report_agreement(docker, venv):
    print(f"  Docker took {docker.wall / venv.wall:.2f} times as long")
    for name, read in (("verdicts", lambda row: row["verdict"]), ("digests", lambda row: row["replay"]["digests"])):
        ours, theirs = docker.column(read), venv.column(read)
        print(f"  {name} that differ: {[target for target in ours if ours[target] != theirs[target]] or 'none'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="the harness to compare with")
    parser.add_argument("--limit", type=int, help="the first N of each family, instead of the standard suite")
    parser.add_argument("--docker", action="store_true", help="also run in Docker")
    parser.add_argument("--against", metavar="COMMIT", help="also time `make audit` in clones of it and of HEAD")
    parser.add_argument("--keep", type=Path, help="a new folder for the runs, which are otherwise removed")
    parser.add_argument("--workers", default="2")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    selection = ["--limit", str(arguments.limit)] if arguments.limit else ["--suite", "standard"]
    with tempfile.TemporaryDirectory() as temporary:
        work = (arguments.keep or Path(temporary)).resolve()
        (work / "venvs").mkdir(parents=True)
        for name in DEFAULT_FAMILIES:
            python = build_venv(parse_stack(name), print)
            (work / "venvs" / name).symlink_to(python.parent.parent)
        shared = ["--venvs", work / "venvs", "--workers", arguments.workers]
        command = [sys.executable, "-m", "envaudit"]
        ours = [*command, "audit", "--exit-zero", *selection]
        timed("warm-up", [*ours, *shared, "--phases", "probe"], work / "warm-up")  # writes the bytecode that all use
        time_small_audit([*command, "audit"], work / "venvs" / "core" / "bin" / "python", work)
        ours_in, workers = [*ours, *shared[2:], "--runtime"], int(arguments.workers)
        whole = time_whole([*ours_in, "venv"], work)
        report_share(whole, workers)
        if arguments.docker:
            subprocess.run([*command, "images", "build"], check=True, capture_output=True)
            report_agreement(time_whole([*ours_in, "docker"], work), whole)
        five = [*ours_in, "venv", "--fresh", "--phases", BASELINE_PHASES]
        narrow = timed(f"phases {BASELINE_PHASES}", five, work / "narrow")
        report_share(narrow, workers)
        uncounted = timed("the same without counts", [*five, *NO_COUNTS], work / "uncounted")
        report_share(uncounted, workers)
        if arguments.baseline:
            ids = list(narrow.column(len))
            command = [sys.executable, "-c", NARROWED_BASELINE, arguments.baseline.resolve(), json.dumps(ids), *shared]
            baseline = timed(f"baseline on the same {len(ids)} environments", command, work / "baseline")
            assert set(baseline.column(len)) == set(ids)
            runs = {"those phases": narrow, "those without counts": uncounted, "all phases": whole}
            print("  " + ", ".join(f"{baseline.wall / run.wall:.2f} times {name}" for name, run in runs.items()))
        if arguments.against:
            time_fresh_clones(arguments.against, work)


if __name__ == "__main__":
    main()
