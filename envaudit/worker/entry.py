"""What a worker process does, by its first argument."""

from __future__ import annotations

import sys

from envaudit.worker import child, guardian, server


def main(arguments: list[str]) -> None:
    mode, *rest = arguments or [""]
    del sys.argv[1:]  # an environment may parse the command line
    if mode == "--serve":
        guardian.guard(server.serve)
    elif mode == "--job":
        child.run_spawned(*map(int, rest))
    elif mode == "--keep":  # a container lives as long as this command, which ends with the host's connection
        sys.stdin.buffer.read()
    else:
        from envaudit.worker import standalone

        sys.exit(standalone.main(arguments))
