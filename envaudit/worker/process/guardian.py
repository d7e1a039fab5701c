"""The top process of a worker. It runs no foreign code, so it can always clean up.

When the host's end of standard input closes, for whatever reason, or when the server dies, it ends every
process below it and removes their temporary folder. If it is killed itself, as Ray does with all children of a
lost worker, the server does that in its place.
"""

from __future__ import annotations

import os
import select
import shutil
import tempfile
import traceback
from collections.abc import Callable

from envaudit.worker.process import processes


def guard(serve: Callable[[int], None]) -> None:
    """`serve` gets the id of this process."""
    processes.adopt_orphans()
    folder = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="envaudit-")
    tempfile.tempdir = None
    ended = processes.ChildSignal()
    guardian, server = os.getpid(), os.fork()
    if server == 0:
        try:
            ended.close()
            serve(guardian)
        except BaseException:
            traceback.print_exc()
        finally:
            if os.getppid() != guardian:
                _clean_up(folder)
            os._exit(1)
    try:
        poller = select.poll()
        poller.register(0, select.POLLHUP)
        poller.register(ended.fd, select.POLLIN)
        while 0 not in dict(poller.poll()) and not os.waitpid(server, os.WNOHANG)[0]:
            ended.clear()
    finally:
        _clean_up(folder)
    os._exit(0)


def _clean_up(folder: str) -> None:
    processes.end_descendants()
    shutil.rmtree(folder, ignore_errors=True)
