"""Times whole audits in one run: against a baseline harness, in Docker, and by the share of CPU that is ours.

    python tools/bench_audit.py [--baseline reset_audit.py] [--docker] [--limit 5]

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
from envaudit.stacks.venv import build_venv
from envaudit.worker.process.processes import proc_bytes

BASELINE_PHASES = "probe,check,gen,replay,perf"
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
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    loop = statistics.median(timeit.repeat("sum(n * n for n in range(1_000_000))", number=1, repeat=9))
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--out", folder], env=variables, cwd=folder.parent, **quiet) as process:
        peak_mb = host_peak_mb(process)
    assert process.returncode == 0, f"{title} ended with status {process.returncode}"
    wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{title}: {wall:.1f} s, host process {peak_mb:.0f} MB (fixed loop before it: {loop * 1e3:.0f} ms)")
    return Timed(wall, cpu, json.loads((folder / "results.json").read_text()))


def time_rerun(command, work):
    runtime, untimed = command[-1], [*command, "--phases", ",".join(set(PHASES) - {"perf"})]
    timed(f"all but perf, {runtime}", [*untimed, "--fresh"], work / f"first-{runtime}")
    timed("the same again, with its verdicts reused", untimed, work / f"again-{runtime}")


def report_share(run):
    shares = {name: seconds / run.cpu for name, seconds in run.results["meta"]["cpu_seconds"].items()}
    print(
        f"  {run.cpu:.0f} CPU s: {shares['environment_calls']:.1%} in environments' calls, "
        f"{shares['environment_imports']:.1%} importing their packages, "
        f"{shares['diagnosis']:.1%} running them to explain findings, "
        f"{1 - sum(shares.values()):.1%} outside environment code"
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
        ours_in = [*ours, *shared[2:], "--runtime"]
        time_rerun([*ours_in, "venv"], work)
        if arguments.docker:
            subprocess.run([*command, "images", "build"], check=True, capture_output=True)
            time_rerun([*ours_in, "docker"], work)
            docker = timed("all phases in Docker", [*ours_in, "docker", "--fresh"], work / "docker")
        whole = timed("all phases", [*ours, *shared], work / "whole")
        report_share(whole)
        if arguments.docker:
            report_agreement(docker, whole)
        narrow = timed(f"phases {BASELINE_PHASES}", [*ours, *shared, "--phases", BASELINE_PHASES], work / "narrow")
        report_share(narrow)
        if arguments.baseline:
            ids = list(narrow.column(len))
            command = [sys.executable, "-c", NARROWED_BASELINE, arguments.baseline.resolve(), json.dumps(ids), *shared]
            baseline = timed(f"baseline on the same {len(ids)} environments", command, work / "baseline")
            assert set(baseline.column(len)) == set(ids)
            print(f"  {baseline.wall / narrow.wall:.2f} times ours, {baseline.wall / whole.wall:.2f} with all phases")


if __name__ == "__main__":
    main()
