"""Writes each family's lock and its list of ids again, from its family.toml and today's releases.

python tools/lock_families.py [--keep] [FOLDER...]
"""

import argparse
from pathlib import Path

from envaudit.audit.options import Options
from envaudit.runs.plan import make_plan
from envaudit.runs.session import Session
from envaudit.stacks.spec import CATALOG, LOCK, load_family, shipped_families
from envaudit.stacks.uv import BASE_PYTHON, uv


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--keep", action="store_true", help="keep the locks, and write only the ids")
    arguments = parser.parse_args()
    for family in list(map(load_family, arguments.folders)) or shipped_families().values():
        if not arguments.keep:
            options = [
                "--universal",
                "--python-version",
                "3.11",
                "--python",
                BASE_PYTHON,
                "--no-header",
                "--no-annotate",
            ]
            lock = uv("pip", "compile", *options, "-", stdin="\n".join(family.requirements), doing="resolving")
            (family.folder / LOCK).write_text(lock)
        if "torch==" in (family.folder / LOCK).read_text():
            continue  # no target should lead to an install of 6 GB
        with Session(Options(stack=(str(family.folder),), runtime="venv"), print) as session:
            own = make_plan(session).listings[0].own_ids
        (family.folder / CATALOG).write_text("".join(f"{name}\n" for name in own))
        print(f"{family.name}: {len(own)} ids")


if __name__ == "__main__":
    main()
