"""An experiment's two jobs: one episode of an arm, or the arm's own command."""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envaudit.core.accesses import Use
from envaudit.core.secrets import is_secret_name
from envaudit.core.target import Target
from envaudit.core.text import filled
from envaudit.hooks import HIDDEN_VARIABLE, require_length
from envaudit.worker.apis import Adapter, Choose, Space
from envaudit.worker.commands import run_command
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, NoFacts, Phase
from envaudit.worker.loop import chosen_actions, roll_out
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import Policy
from envaudit.worker.process import watching
from envaudit.worker.sampling import Sampler

_SUCCESS_KEYS = ("is_success", "success")
_PACKAGE = Path(__file__).resolve().parents[1]
_WATCHED_PYTHON = re.compile(r"python3? (?!(-\w+ )*-\w*[EIS])")
"""With one of these options it would not run our `sitecustomize`."""


class Chunked:
    """Asks the policy for K actions, and again once the first `length` of them are used up."""

    def __init__(self, predict: Choose, length: int) -> None:
        self.predictions = 0
        self._predict, self._length = predict, length
        self._waiting: dict[Any, deque[Any]] = defaultdict(deque)

    def __call__(self, agent: Any, space: Space, observation: Any, info: Any) -> Any:
        if not self._waiting[agent]:
            self.predictions += 1
            self._waiting[agent].extend(self._checked(self._predict(agent, space, observation, info), space))
        return self._waiting[agent].popleft()

    def _checked(self, predicted: Any, space: Space) -> list[Any]:
        shape = space.shape
        try:
            if shape is not None:
                predicted = np.array(predicted)  # a copy, as the policy may write into its own again
                if predicted.ndim != len(shape) + 1 or predicted.shape[1:] != tuple(shape):
                    raise ValueError(f"it gave the shape {predicted.shape}, not (K, {', '.join(map(str, shape))})")
            elif not isinstance(predicted, list):
                raise ValueError(f"it gave a {type(predicted).__name__}, not a list")
            require_length(self._length, len(predicted))
        except (TypeError, ValueError) as error:
            raise Unusable(f"with a chunk_length, the policy must return K actions: {error}") from error
        return list(predicted[: self._length])


@dataclass(frozen=True)
class Episode:
    total: float | None = None
    actions: int | None = None
    success: bool | None = None
    action_width: int | None = None
    extra: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class EpisodeJob(Job[Episode]):
    """Reports the exact return, and the actions that were executed."""

    seed: int
    policy: Target | None
    chunk_length: int | None
    episode_steps: int
    success_key: str | None
    success_return: float | None

    def run(self, phase: Phase[Episode]) -> None:
        env = EnvBuilder(phase, time.perf_counter).make()
        choose: Choose = Policy(self.policy, self.seed) if self.policy else Sampler(self.seed)
        chunked = Chunked(choose, self.chunk_length) if self.chunk_length else None
        chosen = itertools.islice(chosen_actions(env, chunked or choose), self.episode_steps)
        actions, executed = itertools.tee(chosen)
        total, count, success, terminated, truncated = 0.0, 0, None, False, False
        for is_reset, _ in roll_out(env, self.seed, actions):
            if not is_reset:
                reward, terminated, truncated = env.tally()
                total += reward
                count += next(executed) is not None  # an agent that is done takes a turn without an action
                if (said := _said_success(env, self.success_key)) is not None:
                    success = said
                if env.over:
                    break
        extra: dict[str, object] = {"terminated": terminated, "truncated": truncated, "cut": not env.over}
        if self.success_key and success is None:  # many environments set the key only when they succeed
            success, extra["unseen_key"] = False, self.success_key
        if self.success_return is not None:
            success = total >= self.success_return
        if chunked:
            extra["predictions"] = chunked.predictions
        shape = env.spaces()[1].shape
        width = None if shape is None else int(np.prod(shape))
        phase.report(Episode(total, count, success, width, extra))


def _said_success(env: Adapter, key: str | None) -> bool | None:
    """Whether every agent's info says so."""
    infos = [info for info in env.infos() if isinstance(info, Mapping)]
    said = [info[name] for info in infos for name in ([key] if key else _SUCCESS_KEYS) if name in info]
    return all(np.all(np.equal(flag, 1)) for flag in said) if said else None


@dataclass(frozen=True)
class CommandJob(Job[NoFacts]):
    """The command can import `envaudit.hooks`, and reports the files that it uses."""

    command: tuple[str, ...]
    values: dict[str, str]
    """What stands for each `{name}` in the command."""
    variables: dict[str, str]
    start: str
    """The folder that it starts in."""
    paths: list[str]
    log: str
    """The file to which its processes add the files that they use."""
    secrets: list[str]
    home: str

    def run(self, phase: Phase[NoFacts]) -> None:
        skipped = watching.ours()
        os.chdir(self.start)
        with tempfile.TemporaryDirectory() as ours, open(self.log, "ab") as log:
            watch = watching.Watch(watching.appender(log.fileno()), skipped)
            watch.note_named(filled(word, self.values) for word in (*self.command, *self.variables.values()))
            if not _WATCHED_PYTHON.match(" ".join(self.command)):
                watch.note(Use.PROGRAM)
            inherited = [value for name, value in os.environ.items() if is_secret_name(name) and len(value) >= 8]
            secrets = {*self.secrets, *(value for value in inherited if not os.path.isabs(value))}
            hidden = [*([text, "****"] for text in sorted(secrets, key=len, reverse=True)), [self.home, "~"]]
            os.environ.update(self.variables, ENVAUDIT_WATCH=json.dumps([self.log, sys.prefix, skipped]))
            os.environ[HIDDEN_VARIABLE] = json.dumps(hidden)
            Path(ours, "envaudit").symlink_to(_PACKAGE)  # the package alone, without what is installed beside it
            paths = [str(Path(__file__).with_name("startup")), *self.paths, ours]
            run_command(self.command, self.values, paths, Path(self.values["out"]), phase.journal, hidden)
