"""The process of one phase."""

from __future__ import annotations

import contextlib
import faulthandler
import io
import os
import resource
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from envaudit.core import frames
from envaudit.core.codec import from_json
from envaudit.core.jobs import Request, Status
from envaudit.core.text import texts_in
from envaudit.worker import failures
from envaudit.worker.job import Phase, job_of
from envaudit.worker.process import watching
from envaudit.worker.process.journal import Journal


def run(request: Request, body: bytes, journal: Journal) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(2, all_threads=False)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # if memory runs out before our own limit acts, the kernel ends this process first
    warnings.simplefilter("ignore")
    if request.is_watched:
        watch = watching.Watch(watching.appender(journal.fd), watching.ours())
        watch.note_named(texts_in(request.target and request.target.kwargs))
        watch.start()
    finish(lambda: job_of(request).run(Phase(request, body, journal)), journal)


def finish(work: Callable[[], None], journal: Journal) -> NoReturn:
    """Does the work, notes how it ended, and ends the process."""
    try:
        work()
        journal.report_status(Status(is_done=True))
    except BaseException as error:
        journal.report_status(Status(failure=failures.of_exception(error, journal.stage)))
    os._exit(0)  # native libraries and leftover threads can hang an ordinary exit


def run_spawned(request_fd: int, journal_fd: int) -> NoReturn:
    head, body = frames.read_message(io.BytesIO(Journal(request_fd).take()).read)
    os.set_inheritable(journal_fd, False)
    sys.path[:] = head["path"]
    run(from_json(Request, head["request"]), body, Journal(journal_fd))
