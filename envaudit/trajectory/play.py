"""A play is the instruction that yields one trajectory. A rollout is what one process made of a list of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from envaudit.core.causes import Cause
from envaudit.core.frames import pack, pack_json, unpack
from envaudit.core.jobs import Failure, Reply
from envaudit.core.target import Target
from envaudit.trajectory.difference import EXACT, Difference, Form, Gap, Leniency, first_difference
from envaudit.trajectory.record import ACTION, BEGIN, FIELDS, STATE, OutcomeEncoder, Trajectory, read_trajectories

_BESIDE = b"P"


@dataclass(frozen=True)
class Play:
    """`reset(seed=seed)`, then steps, with an unseeded reset after each episode."""

    seed: int
    steps: int = 0
    actions: tuple[bytes, ...] | None = None
    """Encoded actions. None has legal ones drawn."""
    options: bytes | None = None
    """Encoded options of the seeded reset."""
    is_primed: bool = False
    """A reset with the seed alone comes first, as options that reset a part of a vector need."""
    repeats: int = 1
    """It is played so many times, and only the last is recorded."""
    reuses_buffer: bool = False
    """The caller writes each action of an agent into the object that held the one before."""
    instance: int = 0
    """Which environment of the process plays it. Each is made when it is first needed."""
    closes: bool = False
    """The instance is closed afterwards."""
    is_forked: bool = False
    """A copy of the instance plays it, in a fork, so the instance stays new. One that cannot be copied is made anew."""
    most_steps: int = 0
    """Where actions are drawn: the play goes on past its `steps` until an episode has ended, up to so many."""
    rests: bool = False
    """When an episode ends and no stored action is left, the play ends without a reset."""
    illegal_step: int | None = None
    """The first move from this step on that a mask can forbid is a forbidden one. An error only ends such a play."""
    beside: Play | None = None
    """Makes one call after each of this play's."""
    draws: tuple[Cause, ...] = ()
    """The global generators that the caller draws from between calls."""
    restores: tuple[str, ...] = ()
    """Attributes that first get the values of a new instance."""
    whole_step: int | None = None
    """A step whose large values are kept, not only their digests."""
    nudge: int = 0
    """Unless 0: how the last digits of its floats are disturbed after each step. An error only ends such a play."""
    leads: bool = False
    """The floats of its state are recorded after each call."""
    follows: tuple[bytes, ...] = ()
    """Those records of another side. Floats that differ from them only in their last digits take their values."""
    precision: float = 0.0
    floor: float = 1.0
    """What the last digits are: a share of each value, or of the floor for smaller ones."""

    def cut(self, steps: int) -> Play:
        if steps >= self.steps:
            return self
        return replace(self, steps=steps, actions=None if self.actions is None else self.actions[:steps])

    def reaching(self, steps: int) -> Play:
        """Just so many stored steps. Past the end the last action is repeated, to get beyond the reset before it."""
        actions = self.actions or ()
        actions = actions[:steps] + actions[-1:] * (steps - len(actions))
        return replace(self, steps=len(actions), actions=actions)

    @property
    def bare(self) -> Play:
        """The seed, the options and the actions alone."""
        return Play(self.seed, self.steps, self.actions, self.options, self.is_primed, rests=self.rests)


class Film(NamedTuple):
    """Which play is rendered, and from which step to which."""

    play: int
    first_step: int
    last_step: int


@dataclass(frozen=True)
class PlayTerms:
    """What holds for all the plays of one process."""

    policy: Target | None = None
    ignored: tuple[str, ...] = ()
    tolerance: float = 0.0
    keeps_all: bool = False
    """Every value is recorded, however large."""
    keeps_floats: bool = False
    """Large arrays of floats are."""
    sums_floats: bool = False
    """An array of floats that is too large for that is recorded by sums that follow it."""
    levels: int | None = None
    """Each number of a drawn action takes one of so many values."""
    film: Film | None = None
    observers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The arguments of each that watches the plays, by its name."""

    @property
    def leniency(self) -> Leniency:
        return Leniency(self.ignored, self.tolerance)

    def encoder(self) -> OutcomeEncoder:
        whole = FIELDS if self.keeps_all else self.leniency.whole_fields
        return OutcomeEncoder(whole, self.keeps_floats, self.sums_floats)


def pack_plays(plays: Iterable[Play]) -> bytes:
    parts = []
    for play in plays:
        head = {**vars(play), "actions": play.actions is not None, "beside": None, "follows": ()}
        head["options"] = play.options and play.options.hex()
        parts.append(pack_json(head, BEGIN))
        parts.append(pack(ACTION, b"".join(play.actions or ())))
        parts.append(pack(_BESIDE, pack_plays([play.beside] if play.beside else [])))
        parts.append(pack(STATE, b"".join(play.follows)))
    return b"".join(parts)


def unpack_plays(data: bytes) -> list[Play]:
    payloads = [payload for _, payload in unpack(data)]
    plays = []
    for head, actions, beside, states in zip(*(payloads[start::4] for start in range(4))):
        fields = json.loads(head)
        fields.update(
            actions=tuple(pack(*node) for node in unpack(actions)) if fields["actions"] else None,
            beside=next(iter(unpack_plays(beside)), None),
            follows=tuple(pack(*node) for node in unpack(states)),
            options=fields["options"] and bytes.fromhex(fields["options"]),
            draws=tuple(map(Cause, fields["draws"])),
            restores=tuple(fields["restores"]),
        )
        plays.append(Play(**fields))
    return plays


@dataclass(frozen=True)
class Played:
    """What a process says of its plays, beside their trajectories."""

    observed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The facts of each observer that has reported any, by its name. `Observer.facts_of` reads them."""
    unread: tuple[str, ...] = ()
    """The types of values that could not be encoded."""
    is_by_value: bool = False
    """All plays came through, and no value stands as its digest."""
    ran_foreign_code: bool = False
    """A policy or a custom space ran between the calls, and may have disturbed the environment."""
    masked: bool = False
    illegal_moves: int = 0
    accepted: tuple[int, ...] = ()
    """Where actions are free text: how many were valid moves, and of how many."""
    fork_failed: bool = False
    refused_render_mode: bool = False
    """Its factory does not take one."""
    sibling_failure: str | None = None
    sites: dict[str, list[str]] = field(default_factory=dict)
    """For each pinned source of chance, the lines that drew from it."""


@dataclass(frozen=True)
class Rollout:
    hash_seed: int
    plays: tuple[Play, ...]
    trajectories: tuple[Trajectory, ...]
    failure: Failure | None
    facts: Played
    seconds: float = 0.0
    worker_lost: str | None = None
    environment_seconds: float = 0.0

    @classmethod
    def of(cls, hash_seed: int, plays: Sequence[Play], reply: Reply[Played]) -> Rollout:
        trajectories = tuple(read_trajectories(reply.journal))
        about = reply.seconds, reply.worker_lost, reply.status.environment_seconds
        return cls(hash_seed, tuple(plays), trajectories, reply.failure, reply.facts, *about)

    @property
    def last(self) -> Side:
        return Side(self, len(self.plays) - 1)

    @property
    def sides(self) -> list[Side]:
        """The plays that were begun."""
        return [Side(self, index) for index in range(len(self.trajectories))]


@dataclass(frozen=True)
class Side:
    """One play of a rollout."""

    rollout: Rollout
    index: int = 0

    @property
    def trajectory(self) -> Trajectory:
        """Empty, if the process did not get that far."""
        if self.index < len(self.rollout.trajectories):
            return self.rollout.trajectories[self.index]
        return Trajectory(self.rollout.plays[self.index].seed, (), (), complete=False)

    @property
    def play(self) -> Play:
        """With the actions that were taken, where they were drawn."""
        play, actions = self.rollout.plays[self.index], self.trajectory.actions
        if play.actions is None:
            play = replace(play, steps=len(actions), actions=actions, most_steps=0)
        return play

    @property
    def scene(self) -> tuple[Play, ...]:
        """All that the process played, up to the end of this play. What a fork played has left no trace."""
        earlier = (Side(self.rollout, index).play for index in range(self.index))
        return (*(play for play in earlier if not play.is_forked), replace(self.play, is_forked=False))

    @property
    def raised(self) -> Failure | None:
        failure = self.rollout.failure
        is_last = self.index == len(self.rollout.trajectories) - 1 and not self.trajectory.complete
        return failure if is_last and failure is not None and failure.was_raised else None


def parting(left: Side, right: Side, leniency: Leniency = EXACT) -> Difference | None:
    """The first difference between two plays. A call that raises on one side and returns on the other is one."""
    difference = first_difference(left.trajectory, right.trajectory, leniency)
    if difference is not None:
        return difference
    shorter, longer = sorted((left, right), key=lambda side: len(side.trajectory.outcomes))
    failure, reached = shorter.raised, len(shorter.trajectory.outcomes)
    if failure is None or reached == len(longer.trajectory.outcomes):
        return None
    values = (f"an error ({failure.message})", "returned")
    outcome = longer.trajectory.outcomes[reached]
    gap = Gap.of("observation", values if shorter is left else values[::-1], Form.COURSE)
    return Difference(outcome.step, outcome.is_reset, gap)
