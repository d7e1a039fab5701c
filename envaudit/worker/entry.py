"""What a worker process does, by its first argument."""

from __future__ import annotations

import sys

from envaudit.worker import child, guardian, server


def main(arguments: list[str]) -> None:
    mode, *rest = arguments
    del sys.argv[1:]  # an environment may parse the command line
    if mode == "--serve":
        guardian.guard(server.serve)
    else:
        child.run_spawned(*map(int, rest))
