"""Says which installed packages an environment really loads, so that no other is tried as the cause of a change."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from types import FrameType

from envaudit.core.files import is_native
from envaudit.core.measurement import MAKE, RESET, STEP
from envaudit.trajectory.play import unpack_plays
from envaudit.worker.job import Job, Phase
from envaudit.worker.workbench import Workbench

_WATCHED_STEPS = 50


@dataclass(frozen=True)
class Loaded:
    packages: dict[str, int] = field(default_factory=dict)
    """Each with the bytes of its compiled code that are loaded."""
    own: tuple[str, ...] = ()
    """Those that hold the environment's module."""
    called: tuple[str, ...] = ()
    """Those with a function that a step, a reset or a later make calls. The others are only imported."""


@dataclass(frozen=True)
class LoadedJob(Job[Loaded]):
    """The body holds a play. Its parent must not have imported the environment's package."""

    def run(self, phase: Phase[Loaded]) -> None:
        play = unpack_plays(phase.body)[0]
        modules: set[str] = set()

        def watch(frame: FrameType, event: str, function: object) -> None:
            name = getattr(function, "__module__", None) if event == "c_call" else frame.f_globals.get("__name__")
            modules.add(str(name).partition(".")[0])

        with contextlib.suppress(Exception):  # what it had loaded when it failed is as much a suspect
            bench = Workbench(phase, play, time.perf_counter)
            for cost, calls in ((STEP, play.steps), (RESET, 4), (MAKE, 1)):
                bench.warm_up(cost, calls)
            sys.setprofile(watch)
            for cost, calls in ((STEP, min(play.steps, _WATCHED_STEPS)), (RESET, 1), (MAKE, 1)):
                bench.warm_up(cost, calls)
        sys.setprofile(None)
        files = {str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())}
        with contextlib.suppress(OSError):  # a package may hold nothing but a compiled library
            files.update(re.findall(r" (/.*)", Path("/proc/self/maps").read_text(errors="replace")))
        packages, own, called = {}, [], []
        for distribution in metadata.distributions():
            name = re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower()
            tops = {re.split("[/,]", line)[0] for line in (distribution.read_text("RECORD") or "").splitlines()}
            site = os.path.join(str(distribution.locate_file("")), "")
            inside = [file for file in files if file.startswith(site) and file[len(site) :].partition("/")[0] in tops]
            if inside:
                packages[name] = sum(map(os.path.getsize, filter(os.path.isfile, filter(is_native, inside))))
            names = {top.partition(".")[0] for top in tops}
            if phase.subject.package in names:
                own.append(name)
            if names & modules:
                called.append(name)
        phase.report(Loaded(packages, tuple(own), tuple(called)))
