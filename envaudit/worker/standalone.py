"""Runs one phase without a host and prints its JSON, as in `docker run IMAGE replay CartPole-v1`."""

from __future__ import annotations

import argparse
import functools
import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from envaudit.core import protocol
from envaudit.core.codec import given_fields
from envaudit.core.jobs import Ending, Facts, Failure, Limits, Reply
from envaudit.core.measurement import RATE, STEP, TIMES
from envaudit.core.target import Target, factory_file
from envaudit.core.text import suggestion
from envaudit.trajectory.play import Play, PlayTerms, Rollout, Side, pack_plays, parting
from envaudit.worker.job import Job
from envaudit.worker.jobs.check import CheckJob
from envaudit.worker.jobs.costs import PILOT_CALLS, TimingJob, calls_for
from envaudit.worker.jobs.listing import ListJob
from envaudit.worker.jobs.play import PlayJob
from envaudit.worker.jobs.probe import ProbeJob
from envaudit.worker.process import processes
from envaudit.worker.process.supervisor import Supervisor

PHASES = ("list", "probe", "check", "gen", "replay", "perf")
_JOBS: dict[str, Job[Any]] = {"probe": ProbeJob(), "check": CheckJob()}
_FAMILY = Path(__file__).resolve().parents[2] / "family.json"
_FAULTS = (Ending.RAISED, Ending.DIED, Ending.MEMORY, Ending.TIMEOUT)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("IMAGE", description="Runs one phase of envaudit and prints JSON.")
    parser.add_argument("phase", choices=PHASES)
    parser.add_argument("target", nargs="?")
    parser.add_argument("--kwargs", type=json.loads, default={}, metavar="JSON")
    parser.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE")
    parser.add_argument("--path", action="append", default=[], metavar="DIR")
    parser.add_argument("--timeout", type=float, default=Limits().timeout_seconds, metavar="SECONDS")
    options = parser.parse_args(arguments)
    if options.phase != "list" and options.target is None:
        parser.error(f"{options.phase} needs a target")
    sys.path[:] = [*map(os.path.abspath, options.path), *sys.path, os.getcwd()]
    processes.adopt_orphans()
    runner = _Runner(Limits(options.timeout))
    targets = runner.find(options.target, options.imports)
    if isinstance(targets, str):
        parser.exit(2, f"{targets}\n")
    if options.phase == "list":
        result: dict[str, Any] = {"environments": [{"id": target.id, "group": target.group} for target in targets]}
    elif len(targets) > 1:
        parser.exit(2, f"{options.target} matches {len(targets)} environments; name one\n")
    else:
        result = {"id": targets[0].id, **runner.phase(options.phase, replace(targets[0], kwargs=options.kwargs))}
    failure = result.get("failure")
    json.dump({"schema": 1, "phase": options.phase, **result}, sys.stdout, indent=1, default=asdict)
    sys.stdout.write("\n")
    if result.get("replay") == "diverged":
        return 1
    if failure is None:
        return 0
    return 1 if failure.ending in _FAULTS else 2


class _Runner:
    """Each phase gets an interpreter of its own."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._supervisor = Supervisor(forks=False)

    def _run(self, job: Job[Facts], target: Target | None, hash_seed: int = 1, body: bytes = b"") -> Reply[Facts]:
        os.environ.update(protocol.variables_of(hash_seed))
        return job.read(self._supervisor.run(job.request(target, self._limits), body))

    def find(self, spelling: str | None, imports: list[str]) -> list[Target] | str:
        """The targets, or why there are none."""
        own = json.loads(_FAMILY.read_text()) if _FAMILY.exists() else {"modules": [], "groups": []}
        spellings = [spelling] if spelling else []
        files = {name: os.path.abspath(file) for name in spellings if (file := factory_file(name))}
        reply = self._run(ListJob(tuple(spellings), files, tuple(imports), own["modules"], own["groups"]), None)
        if reply.failure:
            return reply.failure.message
        found = reply.facts.found[spelling] if spelling else reply.facts.everything
        problem = f"no environment matches {spelling or '*'}.{suggestion(spelling or '', reply.facts.known)}"
        return found or problem

    def phase(self, phase: str, target: Target) -> dict[str, Any]:
        if phase in _JOBS:
            reply = self._run(_JOBS[phase], target)
            seconds = reply.status.environment_seconds
            return {**given_fields(reply.facts), "environment_seconds": seconds, "failure": reply.failure}
        if phase == "perf":
            return self._timed(target)
        seeds, failure = [], None
        for seed in protocol.SEEDS:
            result, failure = self._play(target, seed, compare=phase == "replay")
            seeds.append(result)
            if failure:
                break
        if phase != "replay":
            return {"seeds": seeds, "failure": failure}
        verdict = "error" if failure else "identical"
        if any(result.get("difference") for result in seeds):
            verdict = "diverged"
        return {"replay": verdict, "seeds": seeds, "failure": failure}

    def _timed(self, target: Target) -> dict[str, Any]:
        drawn = self._roll(target, 1, Play(0, protocol.REPLAY_STEPS))
        if drawn.failure:
            return {"environment_seconds": drawn.environment_seconds, "failure": drawn.failure}
        calls = PILOT_CALLS
        for _ in range(3):  # the first two find out how many calls make a sample
            reply = self._run(TimingJob(calls), target, body=pack_plays([Side(drawn).play]))
            values = {name: sample.value for name, sample in reply.facts.by_cost.items()}
            if reply.failure:
                break
            calls = calls_for(TIMES, values)
        rate = {RATE: 1 / values[STEP]} if values.get(STEP) else {}
        return {**rate, **values, "environment_seconds": reply.status.environment_seconds, "failure": reply.failure}

    def _roll(self, target: Target, hash_seed: int, play: Play) -> Rollout:
        return Rollout.of(hash_seed, [play], self._run(PlayJob(PlayTerms()), target, hash_seed, pack_plays([play])))

    def _play(self, target: Target, seed: int, compare: bool) -> tuple[dict[str, Any], Failure | None]:
        roll = functools.partial(self._roll, target)
        ours, theirs = protocol.HASH_SEED_PAIRS[seed]
        left = roll(ours, Play(seed, protocol.REPLAY_STEPS))
        drawn = Side(left).trajectory
        result: dict[str, Any] = {"seed": seed, "steps": drawn.steps, "digest": drawn.digest}
        if not compare or left.failure:
            return result, left.failure
        left, right = roll(ours, Side(left).play), roll(theirs, Side(left).play)
        difference = parting(Side(left), Side(right))
        return {**result, "difference": difference}, None if difference else left.failure or right.failure
