"""Trains from one seed, with PPO, from batches or with the user's command. Each leaves its log in a folder.

The imports of torch and numpy are timed, so none of them is made here.
"""

from __future__ import annotations

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.worker.commands import run_command
from envaudit.worker.job import Job, Phase


@dataclass(frozen=True)
class BatchPlan:
    """How to learn from batches."""

    algorithm: str
    agents: list[tuple[str, str]]
    inputs: tuple[str, ...]
    evaluate: tuple[str, ...]
    postprocess: bool
    gamma: float
    batch_size: int
    learning_rate: float | None


@dataclass(frozen=True)
class Trained:
    command_started: float | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrainJob(Job[Trained]):
    seed: int
    total_steps: int
    folder: str
    launched: float
    """When the host asked for it, by the wall clock."""
    ppo: dict[str, Any]
    batches: BatchPlan | None
    inputs: list[tuple[list[str] | None, float]]
    """The files of each source of batches, or None for the live environment, with its weight."""
    output: str | None
    command: tuple[str, ...]
    logs: str | None
    """Where the command writes its logs, if not in the folder."""
    paths: list[str]

    def run(self, phase: Phase[Trained]) -> None:
        launch_seconds = time.time() - self.launched
        os.makedirs(self.folder, exist_ok=True)
        started = time.perf_counter()
        if self.command:
            self._run_command(phase)
        elif self.batches:
            from envaudit.training.in_stack import from_batches

            from_batches.train(self, phase, launch_seconds, started)
        else:
            from envaudit.training.in_stack import ppo

            ppo.train(self, phase, launch_seconds, started)

    def _run_command(self, phase: Phase[Trained]) -> None:
        folder = Path(self.folder)
        values = {"logdir": str(folder), "seed": str(self.seed), "target": phase.subject.id}
        earlier = self._logs_elsewhere()
        phase.report(Trained(command_started=time.time()))
        run_command(self.command, {**values, "steps": str(self.total_steps)}, self.paths, folder, phase.journal)
        for file in self._logs_elsewhere() - earlier:
            if self.logs and not file.absolute().is_relative_to(folder):
                copy = folder / file.relative_to(self.logs)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)

    def _logs_elsewhere(self) -> set[Path]:
        return set(Path(self.logs).rglob("*tfevents*")) if self.logs else set()
