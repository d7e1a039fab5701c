"""The top process of a worker. It runs no foreign code, so it can always clean up.

When the host's end of standard input closes, for whatever reason, or when the server dies, it ends every
process below it and removes their temporary folder.
"""

from __future__ import annotations

import os
import select
import shutil
import tempfile
import traceback
from collections.abc import Callable

from envaudit.worker import processes


def guard(serve: Callable[[], None]) -> None:
    processes.adopt_orphans()
    folder = os.environ["TMPDIR"] = tempfile.mkdtemp(prefix="envaudit-")
    tempfile.tempdir = None
    ended = processes.ChildSignal()
    server = os.fork()
    if server == 0:
        try:
            ended.close()
            serve()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    try:
        poller = select.poll()
        poller.register(0, select.POLLHUP)
        poller.register(ended.fd, select.POLLIN)
        while 0 not in dict(poller.poll()) and not os.waitpid(server, os.WNOHANG)[0]:
            ended.clear()
    finally:
        processes.end_descendants()
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)
