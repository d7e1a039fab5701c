"""Audits the third-party packages of census/packages.toml. `envaudit site` makes the census page from the folder.

python tools/census.py [--only PACKAGE]... [--out DIR] [OPTION OF AUDIT...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from envaudit.audit.checks import PHASES
from envaudit.runs.folder import CENSUS, RESULTS

LIST = Path(__file__).parents[1] / "census" / "packages.toml"


def audit(name, package, out, more):
    """Returns why there is no result, if there is none."""
    stack = " ".join([f"{name}=={package['version']}", *package.get("also", ())])
    command = [
        sys.executable,
        "-m",
        "envaudit",
        "audit",
        *package["targets"],
        "--stack",
        stack,
        "--out",
        out.absolute(),
    ]
    command += [word for module in package.get("imports", ()) for word in ("--import", module)]
    command += ["--kwargs", json.dumps(package.get("kwargs", {}))]
    command += ["--phases", ",".join(phase for phase in PHASES if phase != "perf"), *more]
    (out / RESULTS).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:  # some environments write into the current one
        done = subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True)
    return None if (out / RESULTS).is_file() else done.stderr.strip().rpartition("envaudit: ")[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", action="append", metavar="PACKAGE", help="audit this one, and keep the others")
    parser.add_argument("--list", type=Path, default=LIST)
    parser.add_argument("--out", type=Path, default=Path("results", "census"))
    arguments, more = parser.parse_known_args()
    packages = tomllib.loads(arguments.list.read_text(encoding="utf-8"))
    if unknown := set(arguments.only or ()) - set(packages):
        parser.error(f"{arguments.list} does not have {', '.join(sorted(unknown))}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    index = arguments.out / CENSUS
    known = {entry["name"]: entry for entry in json.loads(index.read_text())["packages"]} if index.is_file() else {}
    for name in arguments.only or packages:
        print(f"\n{name}", flush=True)
        problem = audit(name, packages[name], arguments.out / name, more)
        if problem:
            print(problem, flush=True)
        known[name] = {"name": name, "version": packages[name]["version"], "problem": problem}
        entries = [{**known[one], "remark": packages[one].get("remark", "")} for one in packages if one in known]
        index.write_text(json.dumps({"schema": 1, "packages": entries}, indent=1) + "\n")
    return 2 if any(entry["problem"] for entry in entries) else 0


if __name__ == "__main__":
    sys.exit(main())
