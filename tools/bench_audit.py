"""Times whole audits in one run: against a baseline harness, and the share of CPU outside environment code.

    python tools/bench_audit.py [--baseline reset_audit.py] [--limit 5]

Without --limit the standard suite is used. Keep the machine quiet while it runs.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from envaudit.stacks.families import DEFAULT_FAMILIES
from envaudit.stacks.spec import parse_stack
from envaudit.stacks.venv import VenvRuntime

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


def timed(command, folder):
    """Wall and CPU seconds of a command, with all its descendants, and its results."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run([*command, "--out", folder], check=True, capture_output=True, env=variables, cwd=folder.parent)
    wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return wall, cpu, json.loads((folder / "results.json").read_text())


def report_share(cpu, results):
    inside = results["meta"]["cpu_seconds"]
    calls, imports = inside["environment_calls"], inside["environment_imports"]
    print(
        f"  {cpu:.0f} CPU s: {calls / cpu:.1%} in environments' calls, {imports / cpu:.1%} importing their packages, "
        f"{1 - (calls + imports) / cpu:.1%} outside environment code"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="the harness to compare with")
    parser.add_argument("--limit", type=int, help="the first N of each family, instead of the standard suite")
    parser.add_argument("--workers", default="2")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    selection = ["--limit", str(arguments.limit)] if arguments.limit else ["--suite", "standard"]
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        (work / "venvs").mkdir()
        for name in DEFAULT_FAMILIES:
            python = VenvRuntime(print).build(parse_stack(name))
            (work / "venvs" / name).symlink_to(python.parent.parent)
        shared = ["--venvs", work / "venvs", "--workers", arguments.workers]
        ours = [sys.executable, "-m", "envaudit", "audit", "--exit-zero", *selection]
        timed([*ours, *shared, "--phases", "probe"], work / "warm-up")  # writes the bytecode that both will use
        wall, cpu, results = timed([*ours, *shared, "--phases", BASELINE_PHASES], work / "ours")
        ids = [row["id"] for row in results["environments"]]
        print(f"{len(ids)} environments, phases {BASELINE_PHASES}: {wall:.1f} s")
        report_share(cpu, results)
        if arguments.baseline:
            command = [sys.executable, "-c", NARROWED_BASELINE, arguments.baseline.resolve(), json.dumps(ids), *shared]
            baseline_wall, _, baseline = timed(command, work / "baseline")
            assert sorted(row["id"] for row in baseline["environments"]) == sorted(ids)
            print(f"baseline: {baseline_wall:.1f} s, {baseline_wall / wall:.2f} times as long")


if __name__ == "__main__":
    main()
