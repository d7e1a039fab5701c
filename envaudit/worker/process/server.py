"""A warm interpreter: imports once, then runs the host's jobs one at a time, each in a child."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import sys
import time
import warnings
from typing import Any

from envaudit.core import frames
from envaudit.core.codec import from_json
from envaudit.core.jobs import Request
from envaudit.core.protocol import WARM_VARIABLE
from envaudit.worker import importing
from envaudit.worker.job import job_of
from envaudit.worker.process import processes
from envaudit.worker.process.supervisor import Supervisor


def serve(guardian: int) -> None:
    # The host's streams move out of reach, so that nothing an environment prints or reads can touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    os.close(nowhere)

    def send(message: bytes) -> None:
        replies.write(message)
        replies.flush()

    processes.adopt_orphans()
    gc.disable()  # our own imports and numpy's leave hardly any garbage
    is_warm = bool(os.environ.pop(WARM_VARIABLE, None))
    own_path, numpy_seconds = list(sys.path), 0.0
    if is_warm and processes.can_fork():
        with contextlib.suppress(ImportError):  # while the host finds out what else to import
            started = time.process_time()
            importlib.import_module("numpy")
            numpy_seconds = time.process_time() - started
            importlib.import_module("envaudit.worker.jobs.play")
    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError, BrokenPipeError):
        settings, _ = frames.read_message(requests.read)
        import_cpu_seconds = numpy_seconds + _prepare(settings)
        alive = functools.partial(send, frames.pack_message({"alive": True}))
        supervisor = Supervisor(private_fds=(requests.fileno(), replies.fileno()), guardian=guardian, keep_alive=alive)
        message = frames.pack_message({"import_cpu_seconds": import_cpu_seconds})
        while True:
            send(message)
            head, body = frames.read_message(requests.read)
            request = from_json(Request, head)
            if is_warm and processes.can_fork():
                _load_job(request, own_path)
            message = supervisor.run(request, body).to_message()


def _load_job(request: Request, own_path: list[str]) -> None:
    """Once for all children, and where no folder of the user's can shadow what it imports."""
    path, sys.path[:] = list(sys.path), own_path
    with contextlib.suppress(Exception):  # the child meets the error again, and reports it
        job_of(request)
    sys.path[:] = path


def _prepare(settings: dict[str, Any]) -> float:
    """Sets the import path and imports what jobs will need. Returns the CPU time of the imports that are not ours."""
    warnings.simplefilter("ignore")
    importing.arrange(settings["first_paths"], settings["last_paths"])
    started = time.process_time()
    for name in settings["preload"] if processes.can_fork() else ():
        with contextlib.suppress(Exception):  # a phase that needs the module meets the error again, and reports it
            importlib.import_module(name)
    seconds = time.process_time() - started
    gc.freeze()  # or each child's collector would copy every page of the parent
    return seconds
