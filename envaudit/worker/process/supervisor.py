"""Runs one job in a child process, within its limits, and says how it ended."""

from __future__ import annotations

import contextlib
import faulthandler
import io
import os
import random
import resource
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from envaudit.core import frames
from envaudit.core.codec import from_json, to_json
from envaudit.core.jobs import Ending, Failure, Limits, Reply, Request, Status
from envaudit.core.secrets import concealed
from envaudit.core.text import texts_in
from envaudit.worker import failures
from envaudit.worker.job import Phase, job_of
from envaudit.worker.process import processes, watching
from envaudit.worker.process.journal import Journal, read_reports

MAX_PROCESSES = 256
MAX_JOURNAL_BYTES = 1 << 30
_MEMORY_POLL_SECONDS = 0.05
_TREE_POLL_SECONDS = 0.5
_DUMP_SECONDS = 1.0
_KEEP_ALIVE_SECONDS = 5.0
_TAIL_BYTES = 32_768


class Supervisor:
    def __init__(
        self,
        private_fds: tuple[int, ...] = (),
        forks: bool = True,
        guardian: int | None = None,
        keep_alive: Callable[[], None] = lambda: None,
    ) -> None:
        """`run` raises EOFError once the process `guardian` is no longer its parent. While it waits for a job that
        makes progress, it calls `keep_alive` now and then."""
        self._keep_alive = keep_alive
        self._guardian = guardian
        self._start = self._fork if forks and processes.can_fork() else self._spawn
        self._private_fds = private_fds
        self._ended = processes.ChildSignal()
        self._tail = b""

    def run(self, request: Request, body: bytes) -> Reply[object]:
        started = time.monotonic()
        if request.target is not None:
            concealed(request.target.kwargs)  # so that no message of the child's holds them
        journal = Journal.create()
        errors, errors_writer = os.pipe()
        pid = self._start(request, body, journal, errors_writer)
        os.close(errors_writer)
        self._tail = b""
        status, passed = self._watch(pid, errors, journal, request.limits)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        processes.end_descendants()
        os.set_blocking(errors, False)
        with contextlib.suppress(BlockingIOError):
            self._tail += os.read(errors, 1 << 20)
        os.close(errors)
        errors_text = self._tail.decode(errors="replace")
        return reply_of(journal, status, passed, errors_text, time.monotonic() - started)

    def _fork(self, request: Request, body: bytes, journal: Journal, errors: int) -> int:
        # Python reseeds `random` in a forked child, which would undo a module's own seeding at import.
        state = random.getstate()
        pid = os.fork()
        if pid == 0:
            try:
                os.setsid()
                os.dup2(errors, 2)
                self._ended.close()
                for fd in (errors, *self._private_fds):
                    os.close(fd)
                random.setstate(state)
                _run_child(request, body, journal)
            finally:
                os._exit(1)
        return pid

    def _spawn(self, request: Request, body: bytes, journal: Journal, errors: int) -> int:
        message = Journal.create()
        message.write(frames.pack_message({"request": to_json(request), "path": sys.path}, body))
        for fd in (message.fd, journal.fd):
            os.set_inheritable(fd, True)
        boot = os.path.join(os.path.dirname(os.path.dirname(__file__)), "boot.py")
        command = [sys.executable, boot, "--job", str(message.fd), str(journal.fd)]
        actions = [(os.POSIX_SPAWN_DUP2, errors, 2)]
        pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setpgroup=0)
        os.close(message.fd)
        return pid

    def _watch(self, pid: int, errors: int, journal: Journal, limits: Limits) -> tuple[int, Failure | None]:
        """Waits for the child. Returns its wait status, and the limit that it passed, if any.

        The timeout counts from the child's last write to its journal, so it ends a call that hangs and no long job.
        """
        now, seen = time.monotonic(), 0
        next_word = now + _KEEP_ALIVE_SECONDS
        deadline, next_memory, next_tree = now + limits.timeout_seconds, now + _MEMORY_POLL_SECONDS, now + 0.25
        watched = [self._ended.fd, errors]
        passed: Failure | None = None
        while True:
            readable = select.select(watched, [], [], _MEMORY_POLL_SECONDS)[0]
            if errors in readable:
                chunk = os.read(errors, 1 << 16)
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
                if not chunk:
                    watched.remove(errors)
            if self._ended.fd in readable:
                self._ended.clear()
            done, status = os.waitpid(pid, os.WNOHANG)
            if done:
                return status, passed
            if self._guardian is not None and os.getppid() != self._guardian:
                raise EOFError
            now = time.monotonic()
            if passed is not None:
                if now > deadline:
                    os.kill(pid, signal.SIGKILL)
                continue
            has_advanced, seen = journal.shows_progress(seen, journal.size)
            if has_advanced:
                deadline = now + limits.timeout_seconds
                if now > next_word:
                    self._keep_alive()
                    next_word = now + _KEEP_ALIVE_SECONDS
            if now > deadline:
                passed = Failure(Ending.TIMEOUT, f"no progress for {limits.timeout_seconds:g} s")
            elif now > next_memory:
                passed = _excess(pid, journal, limits, whole_tree=now > next_tree)
                next_memory = now + _MEMORY_POLL_SECONDS
                next_tree = now + _TREE_POLL_SECONDS if now > next_tree else next_tree
            if passed is not None:
                os.kill(pid, signal.SIGABRT)  # faulthandler answers with the line that was running
                deadline = now + _DUMP_SECONDS


def reply_of(journal: Journal, status: int, passed: Failure | None, errors: str, seconds: float) -> Reply[object]:
    """From what an ended child left: its journal, wait status, the limit that it passed and its last output."""
    data = journal.take()
    facts, said = read_reports(data)
    if said.failure is None and not said.is_done:
        said = replace(said, failure=failures.of_process(status, passed, errors, said.stage))
    return Reply(facts, said, data, seconds)


def _excess(pid: int, journal: Journal, limits: Limits, whole_tree: bool) -> Failure | None:
    tree = processes.descendants() if whole_tree else [pid]
    if len(tree) > MAX_PROCESSES:
        return Failure(Ending.DIED, f"started more than {MAX_PROCESSES} processes")
    used = processes.resident_bytes(pid) if len(tree) <= 1 else sum(map(processes.share_bytes, tree))
    if used > limits.memory_mb << 20:
        return Failure(Ending.MEMORY, f"passed the memory limit of {limits.memory_mb} MB")
    if journal.size > MAX_JOURNAL_BYTES:
        return Failure(Ending.INTERNAL, f"the phase's record passed the limit of {MAX_JOURNAL_BYTES >> 20} MB")
    return None


def _run_child(request: Request, body: bytes, journal: Journal) -> NoReturn:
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
    _run_child(from_json(Request, head["request"]), body, Journal(journal_fd))
