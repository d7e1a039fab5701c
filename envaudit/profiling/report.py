"""A profile as a person reads it in a terminal."""

from envaudit.compare.wording import amount
from envaudit.core.text import one_line
from envaudit.profiling.results import Function, Profile, Stage
from envaudit.profiling.runner import ROUNDS


def summarise_profile(profile: Profile) -> str:
    heading = " -> ".join(f"{side.target.id} in {side.stack.spec.name}" for side in profile.sides)
    method = [
        f"Times are for one call, in the fastest of {ROUNDS} processes. cProfile inflates small calls.",
        "* is outside the environment's packages, and counts only when they call it.",
    ]
    if len(profile.sides) > 1:
        method.append("Two stacks are compared by own time, and by cumulative time for *.")
    return "\n\n".join([heading, *(_block(name, stage) for name, stage in profile.stages.items()), "\n".join(method)])


def _block(name: str, stage: Stage) -> str:
    if not stage.count:
        return f"{name}: not profiled, as a process can make only one"
    titles = ("own", "cumulative", "calls") if len(stage.total_seconds) == 1 else ("gain", "OLD", "NEW", "calls")
    rows = [(titles, "function"), *((_cells(function), _label(function)) for function in stage.functions)]
    lines = ["".join(f"{cell:>12}" for cell in cells) + f"  {label}" for cells, label in rows]
    return "\n".join([f"{name}: {' -> '.join(amount(total, 's') for total in stage.total_seconds)}", *lines])


def _cells(function: Function) -> tuple[str, ...]:
    old, new = function.times[0], function.times[-1]
    if function.is_placeholder:
        return ("-",) * (2 + len(function.times))
    if len(function.times) == 1 and old:
        return amount(old.own_seconds, "s"), amount(old.cumulative_seconds, "s"), _calls(old.calls)
    gain = ("+" if function.gain_seconds >= 0 else "-") + amount(abs(function.gain_seconds), "s")
    calls = " > ".join(dict.fromkeys(_calls(time.calls if time else 0) for time in (old, new)))
    return gain, *(amount(time.charged_seconds, "s") if time else "-" for time in (old, new)), calls


def _calls(count: float) -> str:
    return f"{count:.0f}" if count >= 100 else f"{count:.3g}"


def _label(function: Function) -> str:
    if function.is_placeholder:
        return f"{one_line(function.label)}  (placeholder: it matches no function that ran)"
    is_outside = any(time and time.outside for time in function.times)
    return one_line(function.label) + (" *" if is_outside else "")
