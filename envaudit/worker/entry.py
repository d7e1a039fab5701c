"""What a worker process does, by its first argument."""

from __future__ import annotations

import os
import sys
import time

from envaudit.core.protocol import CLOCK_VARIABLE
from envaudit.worker.process import guardian, server, supervisor


def main(arguments: list[str]) -> None:
    mode, *rest = arguments or [""]
    del sys.argv[1:]  # an environment may parse the command line
    _shift_clock(int(os.environ.get(CLOCK_VARIABLE) or 0))
    if mode == "--serve":
        guardian.guard(server.serve)
    elif mode == "--job":
        supervisor.run_spawned(*map(int, rest))
    elif mode == "--keep":  # a container lives as long as this command, which ends with the host's connection
        sys.stdin.buffer.read()
    else:
        from envaudit.worker import standalone

        sys.exit(standalone.main(arguments))


def _shift_clock(seconds: int) -> None:
    if seconds:
        from envaudit.worker.process.stand_in import set_wall_clock

        read = time.time
        set_wall_clock(lambda: read() + seconds)
