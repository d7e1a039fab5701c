"""The table of phases. A check is a module of this folder and a row here; `base.py` says what the module holds.

The values of `--phases`, the asv entries, the coverage line and the search for stale waivers follow from the table.
A check's module is imported when it is needed, so that `--help` answers at once.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from envaudit.audit.rows import Verdict


class Stage(Enum):
    """When a phase runs. Within a stage, the order is the table's."""

    FIRST = auto()
    """Always, and before all else. It decides whether the audit goes on."""
    ONCE = auto()
    """On a target that can be made, without any of gen's plays."""
    WITH_PLAYS = auto()
    """With gen's plays. This stage and the next run again for each field that the audit has to go on without."""
    WITH_REFERENCES = auto()
    """With plays on which fresh processes agree. Where there are none, the phase is skipped, and says why."""
    LAST = auto()
    """After every target's other phases, with the machine to itself."""


@dataclass(frozen=True)
class Phase:
    name: str
    stage: Stage
    check: str | None
    """Its class, as `module:Name` in this folder. Phases that name the same one share processes, so it runs once for
    them all. The audit itself runs those of the first and the last stage, which name none."""
    finds: tuple[Verdict, ...] = ()
    """A waiver of one of these is called stale only if this phase has run."""
    asv_title: str | None = None
    """Of the entry that counts its findings. Without one, it has no entry."""
    needs: tuple[str, ...] = ()
    """Phases that must run too, beside those that its stage implies."""
    notes: tuple[str, ...] = ()
    """The kinds of note that it can give, which are what `--fail-on` takes."""


_FAILURES = (Verdict.CRASHED, Verdict.TIMEOUT)
_OF_PLAYS = (Verdict.DIVERGED, *_FAILURES)
TABLE = (
    Phase("probe", Stage.FIRST, None, (), "Failures to make, reset or close", notes=("nondeterministic",)),
    Phase("check", Stage.ONCE, "upstream:Upstream", (), "Failures of the upstream checker"),
    Phase("gen", Stage.WITH_PLAYS, "replay:GenAndReplay", notes=("not-compared", "worker-lost", "no-reproducer")),
    Phase("replay", Stage.WITH_PLAYS, "replay:GenAndReplay", _OF_PLAYS, "Failures to replay", notes=("left-out",)),
    Phase(
        "explore",
        Stage.WITH_PLAYS,
        "explore:Explore",
        _OF_PLAYS,
        "Faults in states that a search has found",
        needs=("replay",),
        notes=("search-cut-short",),
    ),
    Phase(
        "options",
        Stage.WITH_PLAYS,
        "options:ResetOptions",
        (*_OF_PLAYS, Verdict.LEAKY),
        "Faults of reset options",
        needs=("replay",),
    ),
    Phase(
        "reuse",
        Stage.WITH_REFERENCES,
        "reuse:Leaks",
        (Verdict.LEAKY, *_FAILURES),
        "Leaks from earlier episodes",
        notes=("illegal-move-fatal",),
    ),
    Phase(
        "siblings",
        Stage.WITH_REFERENCES,
        "reuse:Leaks",
        (Verdict.LEAKY,),
        "Leaks from other instances",
        notes=("no-sibling",),
    ),
    Phase(
        "aliasing",
        Stage.WITH_PLAYS,
        "aliasing:Aliasing",
        (Verdict.ALIASED,),
        "Values changed after they were returned",
        notes=("aliased-reward", "aliased-terminated", "aliased-truncated"),
    ),
    Phase(
        "arguments",
        Stage.WITH_PLAYS,
        "arguments:Arguments",
        (Verdict.ALIASED,),
        "Arguments that are changed or kept",
        needs=("replay",),
    ),
    Phase(
        "rendering",
        Stage.WITH_REFERENCES,
        "rendering:Rendering",
        (Verdict.LEAKY,),
        "Effects of rendering",
        notes=("frames-differ", "aliased-frame", "frames-constant", "render-fails"),
    ),
    Phase("copies", Stage.WITH_REFERENCES, "copies:Copies", notes=("copy-differs", "copy-refused")),
    Phase("forms", Stage.WITH_REFERENCES, "forms:Forms", notes=("forms-differ",)),
    Phase("life", Stage.WITH_REFERENCES, "life:LongLife", (Verdict.LEAKY, *_FAILURES), "Changes over a long life"),
    Phase("machine", Stage.WITH_REFERENCES, "machine:OtherMachine", (Verdict.DIVERGED,), "Effects of the machine"),
    Phase(
        "notes",
        Stage.WITH_PLAYS,
        "notes:Notes",
        notes=(
            *("action-space-sampling-hash-order", "observation-space-sampling-hash-order", "python-scalar-refused"),
            *("non-finite-reward", "outside-space", "seed-has-no-effect", "memory-growth", "notes-cut-short"),
        ),
    ),
    Phase("perf", Stage.LAST, None),
)
PHASES = tuple(phase.name for phase in TABLE)
PHASE_OF_NOTE = {kind: phase.name for phase in TABLE for kind in phase.notes}
_IMPLIED = {Stage.WITH_PLAYS: ("gen",), Stage.WITH_REFERENCES: ("gen", "replay")}


def with_needs(names: Collection[str]) -> tuple[str, ...]:
    """These phases and all that they need, in the table's order."""
    planned = {"probe", *names}
    for phase in TABLE:
        if phase.name in names:
            planned.update(_IMPLIED.get(phase.stage, ()), phase.needs)
    if planned != set(names):
        return with_needs(planned)
    return tuple(name for name in PHASES if name in planned)


def phases_finding(*verdicts: Verdict) -> tuple[str, ...]:
    return tuple(phase.name for phase in TABLE if set(verdicts) & set(phase.finds))
