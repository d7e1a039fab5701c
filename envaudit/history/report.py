"""A history as a person reads it in a terminal, and as a program does."""

import json

from envaudit.audit.report import title
from envaudit.compare import report as changes
from envaudit.core.codec import to_json
from envaudit.core.text import counted, one_line
from envaudit.history.results import Moves, Outcome, Step
from envaudit.render.text import section
from envaudit.training.report import HEADINGS, value_and_range


def summarise_history(outcome: Outcome) -> str:
    problems = [one_line(f"{release.name}: {release.problem}", 240) for release in outcome.releases if release.problem]
    blocks = [section("Cannot be installed", problems), *map(_block, outcome.steps)]
    trainings = [
        f"{training.id} in {release.name}: "
        + ", ".join(f"{name} {value_and_range(training.measurement(key))[0]}" for key, name in HEADINGS.items())
        for release in outcome.installed
        for training in outcome.history.trainings(release)
    ]
    sides = [step.comparison.meta[side] for step in outcome.steps for side in ("old", "new")]
    blocks.append(section("Locks", list(dict.fromkeys(note for side in sides for note in side.get("notes", ())))))
    blocks.append(section("Training", trainings))
    failing = sum(step.fails for step in outcome.steps)
    word = "commit" if outcome.releases[0].commit else "release"
    total = f"{counted(len(outcome.releases), word)}, {failing} with a regression or a change under the same id"
    if outcome.whole_step and outcome.whole_step.fails:
        blocks.append(_block(outcome.whole_step))
        total += "; but together they make one"
    return "\n\n".join(filter(None, [*blocks, f"{total}\nResults: {outcome.history.folder}"]))


def _block(step: Step) -> str:
    subject = f" ({step.new.subject})" if step.new.subject else ""
    heading = f"{step.old.name} -> {step.new.name}{subject}: {'; '.join(changes.totals(step.comparison))}"
    lines = []
    for row in step.comparison.news:
        lines.append("  ".join(changes.headline(row)))
        if len(step.comparison.rows) == 1:
            lines += changes.lines(row)
    lines += [f"{title(row)}  newly found {row.verdict.value}" for row in step.faults]
    if step.new.commit and (packages := changes.package_lines(step.comparison)):
        lines.append(one_line(f"packages that differ: {', '.join(packages)}"))
    if step.moved:
        lines.append(moved_line(step.moved))
    return section(heading, lines).replace(":\n", "\n", 1) or heading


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
