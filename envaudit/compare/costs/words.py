"""A cost in words: its verdict, what decided it, and what is known where nothing did."""

import math

from envaudit.compare.results import COST_NAMES, Cost, Evidence, Gain, GainOf
from envaudit.core.measurement import GROWTH
from envaudit.render.text import amount

_WIDEST_BOTH_WAYS = 25
"""In percent. Of a wider interval, only the side that matters is given."""


def bound(name: str, cost: Cost, least_percent: float) -> str:
    """What an open cost is known to be."""
    if not cost.is_open or cost.low is None or cost.high is None:
        return ""
    worse = "larger" if name == GROWTH else "slower"
    if cost.high <= 1 + least_percent / 100:
        return f"not {worse}"
    above, below = (math.ceil(round(100 * share, 6)) for share in (cost.high - 1, 1 - cost.low))
    if max(above, below) <= _WIDEST_BOTH_WAYS:
        return f"within {max(above, below)}%"
    return f"up to {above}% {worse}"


def describe_cost(name: str, cost: Cost, least_percent: float = 0) -> str:
    words = f"{COST_NAMES[name]}: {cost.verdict}"
    if cost.decided_by:
        words += f" by {cost.decided_by}"
    if known := bound(name, cost, least_percent):
        words += f", {known}"
    evidence = [_of_samples(cost), _of_counts(cost)]
    if cost.decided_by is Evidence.INSTRUCTIONS:
        evidence.reverse()
    parts = "; ".join(filter(None, [*evidence, cost.reason]))
    return f"{words}, {parts}" if parts else words


def _of_samples(cost: Cost) -> str:
    if not cost.of_samples or cost.old is None:
        return ""
    ratio, low, high = cost.of_samples
    # Not NEW's median too: where the machine's speed moves, the ratio of the two medians is not that of the pairs.
    return f"{ratio:.2f} times ({low:.3g} to {high:.3g}) OLD's {amount(cost.old.value or 0, cost.old.unit)}"


def _of_counts(cost: Cost) -> str:
    counted = cost.instructions
    if counted is None or counted.ratio is None:
        return ""
    return f"{counted.ratio:.2f} times OLD's {counted.old:,} instructions"


def reasons_for(name: str, cost: Cost) -> list[str]:
    """Why it is slower."""
    one = COST_NAMES[name]
    found = [_gain(gain, one) for gain in cost.gains]
    if cost.waiting and cost.old and cost.waiting[1] - cost.waiting[0] > 0.05 * (cost.old.value or 0):
        before, after = (amount(seconds, "s") for seconds in cost.waiting)
        found.insert(0, f"waiting: {before} a {one}, now {after}")
    return found


def _gain(gain: Gain, one: str) -> str:
    old, new = (f"{number:,.0f}" if number >= 100 else f"{number:.3g}" for number in (gain.old, gain.new))
    unit = "call" if gain.of is GainOf.CALLS and old == "1" else gain.of
    return f"{gain.function}: {old} {unit} a {one}, now {new}"
