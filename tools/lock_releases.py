"""Writes the locks of a family's releases, each with the dependencies of its date.

python tools/lock_releases.py FAMILY VERSION...
"""

import argparse

from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import release_time
from envaudit.stacks.spec import parse_stack, release_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family")
    parser.add_argument("versions", nargs="+")
    arguments = parser.parse_args()
    family = parse_stack(arguments.family).family
    for version in arguments.versions:
        path = family.release_lock(version)
        path.unlink(missing_ok=True)
        lines = lock_of(release_of(family, version), ("--python-version", family.release_python or "3.11")).splitlines()
        head = f"# {family.lead} {version}, released {release_time(family.lead, version).date()}"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in [head, *lines] if not line.startswith("-")))
        print(path)


if __name__ == "__main__":
    main()
