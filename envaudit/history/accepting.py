"""Carries out `accept`: chooses among the faults of a stored comparison or history, and records them as meant."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.compare.accepted import WORDS, Accepted, Entry, add_entries, load_accepted
from envaudit.compare.options import CompareOptions
from envaudit.compare.report_files import write_reports
from envaudit.compare.results import BEHAVIOUR, COMPARISON, Change, Comparison, Pairing, load_comparison
from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.files import reading
from envaudit.core.target import matches
from envaudit.core.text import one_line, suggestion
from envaudit.history.outcome import Outcome
from envaudit.history.results import Release, load_history
from envaudit.history.runner import apply_accepted, with_reasons
from envaudit.runs.declaring import Declared, lower_case_words, option
from envaudit.runs.folder import HISTORY
from envaudit.stacks.git import find_revision

_KINDS = (*WORDS.values(), "costs", Change.BROKEN.value)


@dataclass(frozen=True)
class AcceptOptions(Declared):
    targets: tuple[str, ...] = option((), "[TARGET]...", "Only these ids or globs.", ())
    reason: str = option("", "TEXT", "Why the changes are meant. Required.")
    only: tuple[str, ...] = option(
        (), "A,B", f"Of {', '.join(_KINDS)}. Default: all but broken.", read=lower_case_words
    )
    at: tuple[str, ...] = option((), "COMMIT|RELEASE", "Only the step of a history that leads to this one. Repeatable.")
    accepted: str = option(CompareOptions.accepted, "FILE", "Where they are recorded.")

    def __post_init__(self) -> None:
        if not one_line(self.reason):
            raise UsageError('say why the changes are meant, as in --reason "Walls now cost a point"')
        for kind in self.only:
            require_one_of("kind of change", kind, _KINDS)

    def takes(self, row: Pairing, fault: str) -> bool:
        ids = [name for name in (row.id, row.old_id, row.new_id) if name]
        if self.targets and not any(matches(name, pattern) for name in ids for pattern in self.targets):
            return False
        if fault == BEHAVIOUR and row.behaviour.verdict is Change.BROKEN:
            return Change.BROKEN in self.only
        return not self.only or WORDS[fault] in self.only or (fault != BEHAVIOUR and "costs" in self.only)


def accept(folder: Path, options: AcceptOptions) -> tuple[list[Entry], list[str]]:
    """Returns the new entries, and the faults of the folder that still stand."""
    folder = folder.parent if folder.name in (HISTORY, COMPARISON) else folder
    accepted = load_accepted(options.accepted)
    comparisons = _comparisons(folder, options, accepted)
    ids = [row.id for comparison in comparisons for row in comparison.rows]
    for pattern in options.targets:
        if not any(matches(name, pattern) for name in ids):
            raise UsageError(f"{folder} has no environment {pattern}.{suggestion(pattern, ids)}")
    entries, left = [], []
    for comparison in comparisons:
        for row in comparison.rows:
            for fault in row.standing_faults:
                entry = accepted.entry_for(comparison, row, fault, one_line(options.reason, 2000))
                if options.takes(row, fault):
                    entries.append(entry)
                else:
                    left.append(describe_entry(entry))
    if entries:
        add_entries(accepted.path, entries)
        accepted = load_accepted(options.accepted)
        if (folder / HISTORY).is_file():
            history = load_history(folder)
            with history.claimed():
                apply_accepted(history, accepted)
        else:
            write_reports(with_reasons(comparisons[0], accepted))
    return entries, left


def describe_entry(entry: Entry) -> str:
    arguments = "" if entry.kwargs == "{}" else f" {entry.kwargs}"
    detail = f"{entry.verdict}: {entry.detail}" if entry.what == BEHAVIOUR else entry.detail
    return one_line(f"{entry.target}{arguments}  {detail}", 200)


def _comparisons(folder: Path, options: AcceptOptions, accepted: Accepted) -> list[Comparison]:
    if (folder / HISTORY).is_file():
        return _of_history(folder, options.at, accepted)
    if not (folder / COMPARISON).is_file():
        raise UsageError(f"{folder} holds no comparison and no history. A finding of an audit takes a waiver")
    if options.at:
        raise UsageError(f"--at is for a history, and {folder} holds one comparison")
    comparison = load_comparison(folder)
    if comparison.meta["source"] not in ("stacks", "runs"):
        raise UsageError(f"{folder} is no result of `compare`; for pins, there is `envaudit verify --accept`")
    return [accepted.applied_to(comparison)]


def _of_history(folder: Path, at: tuple[str, ...], accepted: Accepted) -> list[Comparison]:
    """What its last call has judged, without what was undone; or else the steps that `at` names."""
    history = load_history(folder)
    if at:
        found = (history.comparison(*step) for name in at for step in _steps_to(name, history.steps))
        return list(map(accepted.applied_to, filter(None, found)))
    with reading(folder / HISTORY), history.claimed():
        apply_accepted(history, accepted)
        outcome = Outcome.of_last_call(history)
        if outcome.ends:
            outcome = replace(outcome, ends=accepted.applied_to(outcome.ends))
        whole = [step for step in outcome.failing_steps if step is outcome.whole_step]
        return [step.comparison for step in (*outcome.steps, *whole)]


def _steps_to(name: str, steps: list[tuple[Release, Release]]) -> list[tuple[Release, Release]]:
    spellings = {name, name.removeprefix("v")}
    with suppress(UsageError):
        spellings.add(find_revision(name, Path.cwd()).commit)
    if not (found := [(old, new) for old, new in steps if spellings & {new.name, new.label, new.commit}]):
        raise UsageError(f"no step of the history leads to {name}.{suggestion(name, [new.label for _, new in steps])}")
    return found
