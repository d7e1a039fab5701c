"""A comparison of two sides, what it records about them, and its JSON form in `comparison.json`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.compare.options import CompareOptions
from envaudit.core import protocol
from envaudit.core.codec import from_json, optional, to_json
from envaudit.core.files import read_json, reading, record_line, record_pieces
from envaudit.core.judgement import Judgement
from envaudit.core.measurement import GROWTH, MAKE, RESET, STEP, Measurement
from envaudit.core.text import now
from envaudit.runs.claim import claim
from envaudit.runs.conditions.checking import stack_terms
from envaudit.runs.folder import COMPARISON_FILES
from envaudit.runs.machine import describe_machine
from envaudit.runs.shards import gathered, in_order, join_logs, joined_meta

SCHEMA = 1
COMPARISON = "comparison.json"
BEHAVIOUR = "behaviour"
"""It stands beside the names of the costs wherever each can have a cause, or be accepted."""
COST_NAMES = {STEP: "step", RESET: "reset", MAKE: "make", GROWTH: "memory growth"}


class Change(StrEnum):
    """What became of the behaviour, worst first."""

    BROKEN = "broken"
    CHANGED = "changed"
    REMOVED = "removed"
    INCONCLUSIVE = "inconclusive"
    ROUNDING = "rounding"
    FIXED = "fixed"
    ADDED = "added"
    SAME = "same"

    @property
    def rank(self) -> int:
        return list(Change).index(self)


class Trend(StrEnum):
    """What became of a cost."""

    SLOWER = "slower"
    LARGER = "larger"
    FASTER = "faster"
    SMALLER = "smaller"
    INCONCLUSIVE = "inconclusive"
    SAME = "same"

    @property
    def is_change(self) -> bool:
        return self not in (Trend.INCONCLUSIVE, Trend.SAME)


@dataclass(frozen=True)
class Spot:
    """One place where the sides differ."""

    seed: int
    step: int
    field: str
    old: str
    new: str
    gap: float | None = None
    """Between two finite numbers."""


FOUND_PLAY, PLAY_WITH_OPTIONS = "found by the search", "with reset options"


@dataclass(frozen=True)
class Behaviour:
    verdict: Change
    detail: str = ""
    announced: bool = False
    """The two sides have different ids."""
    seed: int | None = None
    step: int | None = None
    field: str | None = None
    values: tuple[str, ...] = ()
    """With the three above: the difference that the verdict rests on, or else where it failed."""
    first: Spot | None = None
    largest: Spot | None = None
    others: tuple[Spot, ...] = ()
    """Where each other field first differs, in the same play."""
    curve: tuple[tuple[int, float], ...] = ()
    """Steps of that play, each with the largest gap since the one before."""
    declared: tuple[str, ...] = ()
    """Changes of spaces, agents and the episode limit."""
    became_constant: tuple[str, ...] = ()
    unmoved: tuple[str, ...] = ()
    """The parts of the observation that the actions never moved."""
    notes: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    steps: int = 0
    unsteady: tuple[str, ...] = ()
    """The sides, `old` and `new`, on which it does not replay."""
    unjudged: bool = False
    """It is inconclusive in a way that must not pass."""
    constant: tuple[str, ...] = optional(())
    """The reward, and the parts of the observation, that had one value throughout."""
    episodes_ended: int | None = optional(None)
    left_out: tuple[str, ...] = optional(())
    """The fields that do not replay, and were not compared."""
    error_type: str = optional("")
    """Of what broke it: the name of the exception's class, or of the signal."""
    digests: tuple[str, ...] = optional(())
    """Of all that OLD, and NEW, did in a change. An accepted change is known again by them."""
    play: str = optional("")
    """Which play of the seed, if it is not the one with random actions."""


class Evidence(StrEnum):
    TIME = "time"
    INSTRUCTIONS = "instructions"


class GainOf(StrEnum):
    CALLS = "calls"
    BYTECODES = "bytecodes"
    INSTRUCTIONS = "instructions"


@dataclass(frozen=True)
class Gain:
    """A function that does more in NEW. The figures are for one step, reset or make."""

    function: str
    of: GainOf
    old: float
    new: float


@dataclass(frozen=True)
class Counted:
    """What the instructions alone say about a cost."""

    verdict: Trend = Trend.INCONCLUSIVE
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    old: int | None = None
    new: int | None = None
    """For one call."""
    calls: int = 0
    counter: str = ""
    reason: str = ""
    """Why it is inconclusive."""
    gains: tuple[Gain, ...] = optional(())
    """Of native libraries."""


@dataclass(frozen=True)
class Cost:
    verdict: Trend = Trend.INCONCLUSIVE
    ratio: float | None = None
    """NEW / OLD: of the instructions where those decided, and else of the samples."""
    low: float | None = None
    high: float | None = None
    confidence: float | None = None
    control: tuple[float, ...] = ()
    """The ratio, low and high of each side against itself."""
    reason: str = ""
    """Why it is inconclusive."""
    remeasured: bool = False
    """It was flagged, and these are the figures of the second measurement."""
    unjudged: bool = False
    """NEW failed while it was measured, or may be much slower. Neither must pass."""
    old: Measurement | None = None
    new: Measurement | None = None
    decided_by: Evidence | None = optional(None)
    instructions: Counted | None = optional(None)
    time: tuple[float, ...] = optional(())
    """The ratio, low and high of the samples, where the instructions decided."""
    waiting: tuple[float, ...] = optional(())
    """The seconds of a call in which OLD, and NEW, did not compute."""
    gains: tuple[Gain, ...] = optional(())
    """Why it is slower."""

    @property
    def is_open(self) -> bool:
        """It was measured, and has no verdict."""
        return self.verdict is Trend.INCONCLUSIVE and self.ratio is not None

    @property
    def of_samples(self) -> tuple[float, ...]:
        """Their ratio, low and high, whichever evidence decided. Empty if none were compared."""
        if self.decided_by is Evidence.INSTRUCTIONS or self.ratio is None or self.low is None or self.high is None:
            return self.time
        return self.ratio, self.low, self.high


@dataclass(frozen=True)
class Blame:
    """A package that made a change. Without one, `detail` says why none is named."""

    package: str | None = None
    old: str | None = None
    new: str | None = None
    """Its versions on the two sides."""
    release: str | None = optional(None)
    """The first that has the change."""
    detail: str = optional("")


@dataclass(frozen=True)
class Pairing:
    """One target on both sides."""

    id: str
    old_id: str | None
    new_id: str | None
    behaviour: Behaviour
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    costs: dict[str, Cost] = dataclasses.field(default_factory=dict)
    reused: str | None = optional(None)
    """When an earlier run found this behaviour, if it was not sought again."""
    causes: dict[str, tuple[Blame, ...]] | None = optional(None)
    """Of the behaviour and of each cost that changed, if they were sought."""
    accepted: dict[str, str] | None = optional(None)
    """Those of its faults that are meant, each with the user's reason."""
    is_port: bool = optional(False)
    """NEW's target is a rewrite of OLD's, which is meant to have other costs."""

    @property
    def faults(self) -> list[str]:
        """The behaviour and the costs that fail unless they are accepted."""
        verdict, announced = self.behaviour.verdict, self.behaviour.announced
        found = []
        if verdict in (Change.BROKEN, Change.REMOVED) or (verdict is Change.CHANGED and not announced):
            found.append(BEHAVIOUR)
        if not announced and not self.is_port:
            found += [name for name, cost in self.costs.items() if cost.verdict in (Trend.SLOWER, Trend.LARGER)]
        return found

    @property
    def standing_faults(self) -> list[str]:
        return [fault for fault in self.faults if fault not in (self.accepted or ())]

    @property
    def fails(self) -> bool:
        return bool(self.standing_faults)

    @property
    def is_news(self) -> bool:
        return self.is_change or self.behaviour.verdict is Change.INCONCLUSIVE

    @property
    def is_change(self) -> bool:
        """News other than that it could not be judged."""
        has_changed = self.behaviour.verdict not in (Change.SAME, Change.INCONCLUSIVE)
        return has_changed or self.behaviour.announced or any(cost.verdict.is_change for cost in self.costs.values())

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        """Sorts the worst first. An environment that cannot run must not push a change out of a short list."""
        ratios = [cost.ratio or 1 for cost in self.costs.values() if cost.verdict.is_change]
        matters = self.is_change or self.behaviour.unjudged
        return not self.fails, not matters, self.behaviour.verdict.rank, -max(ratios, default=0)

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**fields, "fails": self.fails}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
        """A row that has lost its costs must not read as a pass."""
        return {**stored, "costs": stored["costs"]}

    @cached_property
    def line(self) -> str:
        """Kept, as a comparison is saved each time that it gains a row."""
        return record_line(to_json(self))


@dataclass(frozen=True)
class Comparison:
    folder: Path | None
    meta: dict[str, Any]
    rows: tuple[Pairing, ...]

    @property
    def failing(self) -> list[Pairing]:
        return [row for row in self.news if row.fails]

    @property
    def news(self) -> list[Pairing]:
        """The rows in which something changed or could not be judged, worst first."""
        return sorted((row for row in self.rows if row.is_news), key=lambda row: row.rank)

    @property
    def obstacles(self) -> list[str]:
        """Why it cannot count as a pass, whatever it found."""
        reasons = [f"{row.id}: {row.behaviour.detail}" for row in self.rows if row.behaviour.unjudged]
        unjudged = [(row, name, cost) for row in self.rows for name, cost in row.costs.items() if cost.unjudged]
        for row, name, cost in unjudged:
            if cost.high is None:
                reasons.append(f"{row.id}: {cost.reason}")
            elif not row.behaviour.announced:  # or even a slowdown would pass
                reasons.append(f"{row.id}: a {COST_NAMES[name]} may be up to {cost.high - 1:.0%} slower; {cost.reason}")
        reasons = list(dict.fromkeys(reasons))
        verdicts = {row.behaviour.verdict for row in self.rows}
        if not reasons and verdicts <= {Change.INCONCLUSIVE, Change.ADDED} and verdicts != {Change.ADDED}:
            return ["no environment could be compared"]
        return reasons

    @property
    def least_percent(self) -> float:
        return float(self.meta["protocol"]["least_effect_percent"])

    @property
    def open_costs(self) -> int:
        return sum(cost.is_open for row in self.rows for cost in row.costs.values())

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(bool(self.failing), self.obstacles)

    def to_text(self) -> str:
        lines = (row.line for row in self.rows)
        return "".join(record_pieces({"schema": SCHEMA, "meta": self.meta}, "environments", lines))

    def save(self) -> None:
        if self.folder is not None:
            with claim(self.folder, COMPARISON_FILES) as held:
                held.write(COMPARISON, self.to_text())


def load_comparison(folder: Path) -> Comparison:
    data = read_json(folder / COMPARISON, SCHEMA)
    with reading(folder / COMPARISON):
        return Comparison(folder, data["meta"], from_json(tuple[Pairing, ...], data["environments"]))


def merge_comparisons(folders: Sequence[Path], out: Path) -> Comparison:
    def conditions(part: Comparison) -> dict[str, Any]:
        sides = [{**part.meta[side], "name": f"{side.upper()} {part.meta[side]['name']}"} for side in ("old", "new")]
        return {**part.meta["protocol"], **stack_terms(sides)}

    parts = in_order(list(map(load_comparison, folders)), conditions, lambda part: bool(part.meta["finished"]))
    rows = tuple(row for _, row in gathered(parts, [part.rows for part in parts]))
    comparison = Comparison(out, joined_meta(parts), rows)
    with claim(out, COMPARISON_FILES) as held:
        held.write(COMPARISON, comparison.to_text())
        join_logs(folders, held)
    return comparison


def comparison_meta(options: CompareOptions, old: dict[str, Any], new: dict[str, Any], **more: Any) -> dict[str, Any]:
    """`old` and `new` each hold a name, a runtime, Python's version and the packages."""
    return {
        "envaudit": __version__,
        "source": "stacks",
        "started": now(),
        "finished": None,
        "old": old,
        "new": new,
        "packages": package_changes(old, new),
        "machine": describe_machine(),
        "protocol": {
            "version": protocol.VERSION,
            "costs": options.measures_costs,
            "least_effect_percent": options.least_effect,
            "policy": options.policy,
            "reset_options": list(options.reset_options),
            "seed_with": options.seed_with,
            "actions": list(options.actions),
            "imports": list(options.imports),
            "path": list(options.path),
            "ignored": list(options.leniency.ignored),
            "tolerance": options.tolerance,
        },
        **more,
    }


def package_changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, list[str | None]]:
    """The version on each side of whatever differs; null where a side lacks it."""
    before, after = ({"python": side["python"], **side["packages"]} for side in (old, new))
    versions = {name: [before.get(name), after.get(name)] for name in sorted({*before, *after})}
    return {name: pair for name, pair in versions.items() if pair[0] != pair[1]}
