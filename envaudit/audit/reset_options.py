"""Turns the values of `--reset-options` into plays."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from envaudit.audit.cases import CannotJudge
from envaudit.core import protocol
from envaudit.core.secrets import revealed
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.play import Play
from envaudit.worker.apis import api_named
from envaudit.worker.jobs.reset_options import ResetOptionsJob

STEPS = 300


def plays_with_options(runner: PlayRunner[Settings], api: str, seeds: tuple[int, ...]) -> list[Play]:
    """For each of the options and seeds. Their actions are still to be drawn."""
    runner, steps = runner.varied(closes=False), min(STEPS, runner.replay_steps)
    plays = []
    for given in runner.session.options.reset_options:
        if isinstance(given, str):
            plays += [_accepted(runner, api, seed, steps, [_asked(runner, given, seed)]) for seed in seeds]
        else:
            spellings = map(action_encoder().encode, (revealed(given), _with_arrays(revealed(given))))
            first = _accepted(runner, api, seeds[0], steps, list(dict.fromkeys(spellings)))
            plays += [replace(first, seed=seed) for seed in seeds]
    return plays


def _asked(runner: PlayRunner[Settings], spelling: str, seed: int) -> bytes:
    source = runner.session.files.callable_named(runner.subject.stack, spelling)
    reply = runner.session.run(runner.subject, ResetOptionsJob(source, seed), protocol.CHECK_HASH_SEED)
    if reply.failure is not None:
        raise CannotJudge(reply.failure.message)
    return bytes.fromhex(reply.facts.encoded)


def _accepted(runner: PlayRunner[Settings], api: str, seed: int, steps: int, spellings: list[bytes]) -> Play:
    """The first way to give them that the reset takes, or else the first of all. A vector may reset only some of its
    members, which needs a reset of all before it."""
    primings = (False, True) if api_named(api).is_batch else (False,)
    ways = [Play(seed, steps, options=options, is_primed=primed) for options in spellings for primed in primings]
    if len(ways) == 1:
        return ways[0]
    hash_seed = protocol.CHECK_HASH_SEED
    return next((way for way in ways if not runner.play("options", hash_seed, [way.cut(0)]).failure), ways[0])


def _with_arrays(value: Any) -> Any:
    """JSON has no arrays, so its lists of numbers may stand for them."""
    if isinstance(value, dict):
        return {key: _with_arrays(item) for key, item in value.items()}
    if isinstance(value, list) and value:
        with suppress(ValueError):  # its rows differ in length
            if (array := np.array(value)).dtype.kind in "biuf":
                return array
        return list(map(_with_arrays, value))
    return value
