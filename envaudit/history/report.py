"""A history as a person reads it in a terminal, and as a program does."""

import json

from envaudit.audit.report import title
from envaudit.compare import report as changes
from envaudit.core.codec import to_json
from envaudit.core.text import counted, one_line
from envaudit.history.outcome import Moves, Outcome, Step
from envaudit.render.text import section
from envaudit.training.report import HEADINGS, value_and_range

_MOST_DETAILED = 5
"""Of a step in which more environments changed, only the causes are given."""


def summarise_history(outcome: Outcome) -> str:
    blocks = [section("Cannot be installed", not_installed(outcome)), *map(_block, outcome.earlier_steps)]
    if outcome.earlier_steps:
        blocks.append(f"Those came before {outcome.releases[0].label}, from which the history judges.")
    blocks += map(_block, outcome.steps)
    trainings = [
        f"{training.id} in {release.label}: "
        + ", ".join(f"{name} {value_and_range(training.measurement(key))[0]}" for key, name in HEADINGS.items())
        for release in outcome.installed
        for training in outcome.history.trainings(release)
    ]
    sides = [step.comparison.meta[side] for step in outcome.steps for side in ("old", "new")]
    blocks.append(section("Locks", list(dict.fromkeys(note for side in sides for note in side.get("notes", ())))))
    blocks.append(section("Training", trainings))
    blocks += [_block(step) for step in outcome.failing_steps if step is outcome.whole_step]
    return "\n\n".join(filter(None, [*blocks, "\n".join([*totals(outcome), f"Results: {outcome.history.folder}"])]))


def not_installed(outcome: Outcome) -> list[str]:
    releases = (*outcome.earlier, *outcome.releases)
    return [one_line(f"{release.label}: {release.problem}", 240) for release in releases if release.problem]


def totals(outcome: Outcome) -> list[str]:
    failing = sum(step.fails for step in outcome.steps)
    word = "commit" if outcome.releases[0].commit else "release"
    total = f"{counted(len(outcome.releases), word)}, {failing} with a regression or a change under the same id"
    found = [f"{total}; but together they make one" if outcome.fails and not failing else total]
    if unchanged := len(outcome.installed) - len(outcome.measured):
        found.append(f"Not measured again: {counted(unchanged, 'commit')} that changed nothing the environments use")
    if (why := outcome.history.meta.get("apart")) and outcome.history.releases[0] in (
        *outcome.earlier,
        *outcome.releases,
    ):
        found.append(f"This history began anew, as {why}")
    return found


def heading(step: Step) -> str:
    subject = f" ({step.new.subject})" if step.new.subject else ""
    return f"{step.old.label} -> {step.new.label}{subject}"


def _block(step: Step) -> str:
    lines, news = [], step.comparison.news
    for row in news:
        details = changes.lines(row) if len(news) <= _MOST_DETAILED else []
        blames = (blame for found in (row.causes or {}).values() for blame in found)
        packages = ", ".join(dict.fromkeys(blame.package for blame in blames if blame.package))
        words = [*changes.headline(row), *([f"cause: {packages}"] if packages and not details else [])]
        lines.append("\n    ".join(["  ".join(words), *details]))
    lines += remarks(step)
    head = f"{heading(step)}: {'; '.join(changes.totals(step.comparison))}"
    return section(head, lines).replace(":\n", "\n", 1) or head


def remarks(step: Step) -> list[str]:
    lines = [f"{title(row)}  newly found {row.verdict.value}" for row in step.faults]
    if step.new.commit and (packages := changes.package_lines(step.comparison)):
        lines.append(one_line(f"packages that differ: {', '.join(packages)}"))
    return [*lines, moved_line(step.moved)] if step.moved else lines


def moved_line(moved: Moves) -> str:
    moves = ", ".join(f"{name} {old or 'absent'} -> {new or 'absent'}" for name, (old, new) in moved.items())
    return one_line(f"dependencies moved between two runs, which no commit did and no step compares: {moves}", 2000)


def history_json(outcome: Outcome) -> str:
    """`history.json`, and the verdicts on the releases that were asked for."""
    comparisons = [
        {
            "old": step.old.name,
            "new": step.new.name,
            "fails": step.fails,
            "packages": step.comparison.meta["packages"],
            "moved_packages": step.moved,
            "environments": to_json(step.comparison.rows),
            "new_faults": to_json(step.faults),
        }
        for step in filter(None, [*outcome.steps, outcome.whole_step])
    ]
    return json.dumps({**json.loads(outcome.history.to_text()), "comparisons": comparisons}, allow_nan=False)
