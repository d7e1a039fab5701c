"""Carries out `accept`: chooses among the faults of a stored comparison or history, and records them as meant."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envaudit.compare.accepted import WORDS, Entry, add_entries, load_accepted
from envaudit.compare.options import CompareOptions
from envaudit.compare.report_files import write_reports
from envaudit.compare.results import BEHAVIOUR, COMPARISON, Change, Comparison, Pairing, load_comparison
from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.target import matches
from envaudit.core.text import one_line, suggestion
from envaudit.history.lines import JUDGED_FROM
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
    comparisons = list(map(accepted.applied_to, _comparisons(folder, options)))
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


def _comparisons(folder: Path, options: AcceptOptions) -> list[Comparison]:
    if (folder / HISTORY).is_file():
        return _of_history(folder, options.at)
    if not (folder / COMPARISON).is_file():
        raise UsageError(f"{folder} holds no comparison and no history. A finding of an audit takes a waiver")
    if options.at:
        raise UsageError(f"--at is for a history, and {folder} holds one comparison")
    comparison = load_comparison(folder)
    if comparison.meta["source"] not in ("stacks", "runs"):
        raise UsageError(f"{folder} is no result of `compare`; for pins, there is `envaudit verify --accept`")
    return [comparison]


def _of_history(folder: Path, at: tuple[str, ...]) -> list[Comparison]:
    """Its steps from the commit on from which it judges. Then the ends, whose faults no step may explain."""
    history = load_history(folder)
    steps = history.steps
    if at:
        steps = [step for name in at for step in _steps_to(name, steps)]
    else:
        start = next((one for one in history.releases if one.commit == history.meta.get(JUDGED_FROM, "")), None)
        steps = [(old, new) for old, new in steps if start is None or new.depth > start.depth]
    comparisons = [comparison for step in steps if (comparison := history.comparison(*step))]
    explained = {(row.id, fault) for comparison in comparisons for row in comparison.rows for fault in row.faults}
    neighbours = {history.comparison_folder(*step) for step in history.steps}
    for _, new in steps:
        for file in sorted(folder.glob(f"comparisons/*--{new.key}/{COMPARISON}")):
            if file.parent not in neighbours:
                ends = load_comparison(file.parent)
                rows = [row for row in ends.rows if not any((row.id, fault) in explained for fault in row.faults)]
                comparisons.append(Comparison(None, ends.meta, tuple(rows)))
    return comparisons


def _steps_to(name: str, steps: list[tuple[Release, Release]]) -> list[tuple[Release, Release]]:
    spellings = {name, name.removeprefix("v")}
    with suppress(UsageError):
        spellings.add(find_revision(name, Path.cwd()).commit)
    if not (found := [(old, new) for old, new in steps if spellings & {new.name, new.label, new.commit}]):
        raise UsageError(f"no step of the history leads to {name}.{suggestion(name, [new.label for _, new in steps])}")
    return found
