"""A warm interpreter: imports once, then runs the host's jobs one at a time, each in a child."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
import time
import warnings
from typing import Any

from envaudit.core import frames
from envaudit.core.jobs import Job
from envaudit.worker import processes
from envaudit.worker.supervisor import Supervisor, can_fork


def serve() -> None:
    # The host's streams move out of reach, so that nothing an environment prints or reads can touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    os.close(nowhere)
    processes.adopt_orphans()
    with contextlib.suppress(EOFError, BrokenPipeError):
        settings, _ = frames.read_message(requests.read)
        import_cpu_seconds = _prepare(settings)
        supervisor = Supervisor(private_fds=(requests.fileno(), replies.fileno()))
        message = frames.pack_message({"import_cpu_seconds": import_cpu_seconds})
        while True:
            replies.write(message)
            replies.flush()
            head, body = frames.read_message(requests.read)
            message = supervisor.run(Job.from_json(head), body).to_message()


def _prepare(settings: dict[str, Any]) -> float:
    """Sets the import path and imports what jobs will need. Returns the CPU time of the imports that are not ours."""
    warnings.simplefilter("ignore")
    if settings["preload"] and can_fork():
        importlib.import_module("envaudit.worker.warm")  # before a user's folder can shadow what it imports
    sys.path[:] = [*settings["first_paths"], *sys.path, *settings["last_paths"]]
    started = time.process_time()
    for name in settings["preload"] if can_fork() else ():
        with contextlib.suppress(Exception):  # a phase that needs the module meets the error again, and reports it
            importlib.import_module(name)
    seconds = time.process_time() - started
    gc.freeze()  # or each child's collector would copy every page of the parent
    return seconds
