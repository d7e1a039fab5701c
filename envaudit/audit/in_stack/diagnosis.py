"""The jobs that explain a finding: plays under several variations, the attributes that plays change, a reproducer."""

from __future__ import annotations

import array
import collections
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from envaudit.audit.in_stack.chance import REPLY, Variation, pin_sources
from envaudit.core import frames
from envaudit.core.causes import Cause
from envaudit.core.jobs import Status
from envaudit.trajectory.play import Played, PlayTerms, unpack_plays
from envaudit.worker import state
from envaudit.worker.job import Job, NoFacts, Phase
from envaudit.worker.jobs.play import Player, PlayJob
from envaudit.worker.making import EnvBuilder
from envaudit.worker.process import processes, supervisor
from envaudit.worker.process.journal import Journal
from envaudit.worker.process.other_machine import keep_files_in
from envaudit.worker.process.supervisor import reply_of

_POLL_SECONDS = 0.003
_TAIL_BYTES = 16_000


@dataclass(frozen=True)
class VariationsJob(Job[NoFacts]):
    """Runs the same plays under each variation, in forks of one moment, so that all have the same addresses.

    The journal holds the reply of each.
    """

    plays: PlayJob
    variations: tuple[Variation, ...]
    patience_seconds: float

    def run(self, phase: Phase[NoFacts]) -> None:
        variations = self.variations
        journals = [Journal.create() for _ in variations]
        gates = [os.pipe() for _ in variations]
        pids = array.array("q", [0] * len(variations))
        # Nothing may differ between the forks, so the loop is C's: Python rewrites a loop of its own once that is warm.
        forks = itertools.takewhile(bool, itertools.islice(iter(os.fork, None), len(variations)))
        collections.deque(map(pids.__setitem__, itertools.count(), forks), maxlen=0)
        if 0 in pids:  # this is the fork that left that place empty, and it waits for its turn
            index = pids.index(0)
            os.read(gates[index][0], 1)
            _vary(self.plays, Phase(phase.request, phase.body, journals[index]), variations[index])
        for pid, own, (_, gate) in zip(pids, journals, gates):
            started = time.monotonic()
            os.write(gate, b"!")
            status = _wait(pid, own, phase.journal, self.patience_seconds)
            reply = reply_of(own, status, None, "", time.monotonic() - started)
            phase.journal.write(frames.pack(REPLY, reply.to_message()))
        phase.journal.report_status(Status(diagnosis_cpu_seconds=processes.children_cpu_seconds()))


def _wait(pid: int, own: Journal, journal: Journal, patience_seconds: float) -> int:
    """A pin can hang what waits for a clock or a thread, so a variation that makes no progress is ended."""
    size, deadline = 0, time.monotonic() + patience_seconds
    while True:
        done, status = os.waitpid(pid, os.WNOHANG)
        if done:
            return status
        if own.size > size:
            size, deadline = own.size, time.monotonic() + patience_seconds
            journal.beat()
        elif time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


def _vary(job: PlayJob, phase: Phase[Played], variation: Variation) -> None:
    def work() -> None:
        if variation.files is not None:
            keep_files_in(tempfile.mkdtemp(), variation.files.paths, variation.files.starts_empty)
        if variation.source is Cause.FILES:
            if (pid := os.fork()) == 0:
                _vary(job, replace(phase, journal=Journal.create()), Variation(pins_threads=variation.pins_threads))
            os.waitpid(pid, 0)
        sites = pin_sources(variation)
        try:
            EnvBuilder(phase, lambda: 0.0)  # which imports it, and so torch
            if "torch" in sys.modules:
                sys.modules["torch"].manual_seed(variation.key if variation.source is Cause.GLOBAL_TORCH_RNG else 0)
            job.run(phase)
        finally:
            phase.report(Played(sites=sites()))

    supervisor.finish(work, phase.journal)


@dataclass(frozen=True)
class ChangedAttributes:
    own: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AttributesJob(Job[ChangedAttributes]):
    """Says which attributes some plays change: those of the first instance, and those that all instances share."""

    terms: PlayTerms

    def run(self, phase: Phase[ChangedAttributes]) -> None:
        player = Player(self.terms, phase)
        env = player.instance(0)
        own, shared = state.own_state(env), state.shared_state(env)
        for play in unpack_plays(phase.body):
            player.play(play)
        own_now, shared_now = state.own_state(env), state.shared_state(env)
        phase.report(ChangedAttributes(state.changed(own, own_now), state.changed(shared, shared_now)))


@dataclass(frozen=True)
class Exit:
    status: int | None = None
    said: str = ""
    """The end of its standard error."""


@dataclass(frozen=True)
class ScriptJob(Job[Exit]):
    """Runs the reproducer in its body as a reader would: in a new interpreter that has none of our code."""

    secrets: dict[str, str]

    def run(self, phase: Phase[Exit]) -> None:
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
        variables.update(self.secrets)
        folders = [phase.subject.folder, *sys.path] if phase.subject.folder else sys.path
        variables["PYTHONPATH"] = os.pathsep.join(folders)
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
            script = os.path.join(folder, "the-reproducer.py")
            Path(script).write_bytes(phase.body)
            status = subprocess.run([sys.executable, script], env=variables, stderr=errors).returncode
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
            said = errors.read().decode(errors="replace")
        phase.report(Exit(status, said))
        phase.journal.report_status(Status(diagnosis_cpu_seconds=processes.children_cpu_seconds()))
