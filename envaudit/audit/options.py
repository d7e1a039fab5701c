"""What an audit is asked to do, and which findings it is asked to accept."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

from envaudit.audit.checks import PHASE_OF_NOTE, PHASES, phases_finding, with_needs
from envaudit.audit.rows import Finding, Row, Verdict
from envaudit.core.causes import Cause
from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.target import matches
from envaudit.core.text import one_line, suggestion
from envaudit.runs.declaring import lower_case_words, option
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import Leniency, checked_field

NONDETERMINISTIC = "it is registered as nondeterministic"
_WAIVABLE = [verdict for verdict in Verdict if phases_finding(verdict)]
_SPELLINGS = {"id": "target", "kind": "verdict"}


@dataclass(frozen=True)
class Waiver:
    """A finding that it covers stays in the result, with its verdict, and does not fail the run."""

    target: str
    """An id or a glob."""
    reason: str
    verdict: str | None = None
    cause: str | None = None
    field: str | None = None

    @classmethod
    def of(cls, table: Mapping[str, object]) -> "Waiver":
        known, values = [declared.name for declared in fields(cls)], {}
        for key, value in table.items():
            name = _SPELLINGS.get(key.lower(), key.lower())
            if name not in known:
                raise UsageError(f"a waiver has the unknown key {key!r}.{suggestion(key, known)}")
            if not isinstance(value, str):
                raise UsageError(f"the {key} of a waiver must be a string")
            values[name] = value.strip().lower() if name in ("verdict", "cause") else one_line(value, 2000)
        if not values.get("target"):
            raise UsageError("a waiver needs a target: an id or a glob")
        if not values.get("reason"):
            raise UsageError(f"the waiver for {values['target']} needs a reason")
        if values.get("verdict") in ("changed", "broken", "removed", "slower", "larger"):
            raise UsageError(
                f"a waiver covers findings of an audit, and `{values['verdict']}` is a comparison's; "
                "`envaudit accept FOLDER --reason TEXT` records that such a change is meant"
            )
        if "verdict" in values:
            require_one_of("verdict to waive", values["verdict"], [verdict.value for verdict in _WAIVABLE])
        if "cause" in values:
            require_one_of("cause", values["cause"], [cause.value for cause in Cause])
        if "field" in values:
            values["field"] = checked_field(values["field"])
        return cls(**values)

    def covers(self, row: Row, finding: Finding) -> bool:
        return (
            matches(row.id, self.target)
            and self.verdict in (None, finding.kind.value)
            and self.cause in (None, finding.cause.value)
            and (self.field is None or Leniency((self.field,)).ignores(finding.field or ""))
        )

    def __str__(self) -> str:
        return " ".join(filter(None, (self.target, self.verdict, self.cause, self.field)))


def waived(row: Row, waivers: Sequence[Waiver]) -> Row:
    def reason(finding: Finding) -> str | None:
        if row.description.nondeterministic and finding.kind in (Verdict.DIVERGED, Verdict.LEAKY):
            return NONDETERMINISTIC
        return next((waiver.reason for waiver in waivers if waiver.covers(row, finding)), None)

    findings = tuple(replace(finding, waived=reason(finding)) for finding in row.findings)
    return row if findings == row.findings else replace(row, findings=findings)


def hiding_fields(row: Row, waivers: Sequence[Waiver]) -> list[str]:
    """A finding names only the first field that differs. Where a narrow waiver covers it, others may lie behind."""
    return [
        waiver.field or re.sub(r"(\[\d+\])+$", "", finding.field)
        for finding in row.findings
        for waiver in waivers
        if finding.field and (waiver.field or waiver.cause) and waiver.covers(row, finding)
    ]


def stale_waivers(waivers: Sequence[Waiver], rows: Sequence[Row]) -> list[str]:
    """A waiver whose targets were searched for its kind of finding, and have none; or that names no target here."""
    stale = []
    for waiver in waivers:
        named = [row for row in rows if matches(row.id, waiver.target)]
        needed = set(phases_finding(*(kind for kind in _WAIVABLE if waiver.verdict in (None, kind.value))))
        is_used = any(waiver.covers(row, finding) for row in named for finding in row.findings)
        if not named:
            stale.append(f"{waiver}: no target of this run matches it")
        elif not is_used and all(needed <= _phases_tried(row, waiver) for row in named):
            stale.append(f"{waiver}: no finding matches it; remove the waiver")
    return stale


def _phases_tried(row: Row, waiver: Waiver) -> set[str]:
    """Many factories cannot render at all, which must not keep all their waivers alive."""
    is_beside_the_point = not row.findings and waiver.cause != Cause.RENDER_EFFECT.value
    return {*row.phases, *({"rendering"} & row.coverage.skipped.keys() if is_beside_the_point else ())}


def _waiver(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise UsageError("each waiver must be a table with a target and a reason, under [[waivers]]")
    Waiver.of(table)
    return table


@dataclass(frozen=True)
class PhaseOptions(Settings):
    """Those of the commands that take `--phases`."""

    phases: tuple[str, ...] = option(PHASES, "A,B", f"Of {', '.join(PHASES)}. Default: all.", read=lower_case_words)

    def __post_init__(self) -> None:
        for phase in self.phases:
            require_one_of("phase", phase, ("list", *PHASES))
        if not set(self.phases) & set(PHASES):
            raise UsageError(f"--phases names no phase to run; the phases are {', '.join(PHASES)}")
        super().__post_init__()


@dataclass(frozen=True)
class Options(PhaseOptions):
    waivers: tuple[dict[str, str], ...] = option((), "", "", flags=(), read=_waiver)
    fail_on: tuple[str, ...] = option(
        (), "NOTE", "A kind of note that fails the run, such as outside-space. Repeatable.", read=lower_case_words
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in self.fail_on:
            require_one_of("note", kind, sorted(PHASE_OF_NOTE))
            if PHASE_OF_NOTE[kind] not in self.planned_phases:
                raise UsageError(f"--fail-on {kind} needs the phase {PHASE_OF_NOTE[kind]}; add it to --phases")
        for table in self.waivers:
            Waiver.of(table)

    @property
    def read_waivers(self) -> list[Waiver]:
        return list(map(Waiver.of, self.waivers))

    def judged(self, row: Row) -> Row:
        """With its findings waived, and its notes failing, as these options ask."""
        notes = tuple(replace(note, fails=note.kind in self.fail_on) for note in row.notes)
        return waived(row if notes == row.notes else replace(row, notes=notes), self.read_waivers)

    @property
    def planned_phases(self) -> tuple[str, ...]:
        """The phases asked for, with those that they need."""
        return with_needs(self.phases)
