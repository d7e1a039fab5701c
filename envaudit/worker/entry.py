"""What the top process of a worker does, by its first argument."""

from __future__ import annotations

import os
import select
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from envaudit.core.causes import Cause
from envaudit.core.protocol import CLOCK_VARIABLE, LENT_VARIABLE, MACHINE_VARIABLE, VALGRIND_VARIABLE
from envaudit.worker.process import processes, supervisor
from envaudit.worker.process.server import serve

_LOOK_MILLISECONDS = 1000


def main(arguments: list[str]) -> None:
    mode, *rest = arguments or [""]
    del sys.argv[1:]  # an environment may parse the command line
    if lent := os.environ.get(LENT_VARIABLE):
        sys.path.append(lent)
    if shift_seconds := int(os.environ.get(CLOCK_VARIABLE) or 0):
        from envaudit.worker.process.stand_in import set_wall_clock

        read = time.time
        set_wall_clock(lambda: read() + shift_seconds)
    if ways := os.environ.get(MACHINE_VARIABLE):
        from envaudit.worker.process.other_machine import POSES

        for way in ways.split(","):
            POSES[Cause(way)]()
    if mode == "--serve":
        _guard()
    elif mode == "--serve-below":
        _serve_below(int(rest[0]))
    elif mode == "--job":
        supervisor.run_spawned(*map(int, rest))
    elif mode == "--keep":  # a container lives as long as this command, which ends with the host's connection
        sys.stdin.buffer.read()
    else:
        from envaudit.worker import standalone

        sys.exit(standalone.main(arguments))


def _guard() -> None:
    """Forks the server, and stays above it. It runs no foreign code, so it can always clean up.

    When the host's end of standard input closes, for whatever reason, or when the server dies, it ends every
    process below it and removes their temporary folder. If it is killed itself, as Ray does with all children of a
    lost worker, the server does that in its place.
    """
    processes.adopt_orphans()
    folder = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="envaudit-")
    tempfile.tempdir = None
    ended = processes.ChildSignal()
    host, guardian, server = os.getppid(), os.getpid(), os.fork()
    if server == 0:
        _serve_below(guardian, ended.close)
    try:
        poller = select.poll()
        poller.register(0, select.POLLHUP)
        poller.register(ended.fd, select.POLLIN)
        # macOS may never report the hang-up of a pipe, so the host's end is also told by our parent's changing.
        while 0 not in (events := dict(poller.poll(_LOOK_MILLISECONDS))) and os.getppid() == host:
            if ended.fd in events:
                ended.clear()
            if os.waitpid(server, os.WNOHANG)[0]:
                break
    finally:
        _clean_up(folder)
    os._exit(0)


def _serve_below(guardian: int, prepare: Callable[[], None] = lambda: None) -> NoReturn:
    folder = os.environ["TMPDIR"]
    try:
        prepare()
        if os.environ.pop(VALGRIND_VARIABLE, None):
            from envaudit.worker.process.counters import become_valgrind

            become_valgrind([sys.executable, sys.argv[0], "--serve-below", str(guardian)])
        serve(guardian)
    except BaseException:
        traceback.print_exc()
    finally:
        if os.getppid() != guardian:
            _clean_up(folder)
        os._exit(1)


def _clean_up(folder: str) -> None:
    processes.end_descendants()
    shutil.rmtree(folder, ignore_errors=True)
