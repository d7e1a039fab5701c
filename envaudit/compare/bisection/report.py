"""A bisection as a person reads it in a terminal."""

from envaudit.compare import wording as changes
from envaudit.compare.bisection.runner import Bisection
from envaudit.compare.report import summarise_comparison
from envaudit.core.text import counted, one_line


def summarise_bisection(result: Bisection) -> str:
    culprit, row = result.culprit, result.ends.rows[0]
    if culprit is None:
        return f"{summarise_comparison(result.ends)}\n\nNo difference was found, so there is nothing to bisect."
    blocks = [
        "\n".join(changes.sides(result.ends)),
        "\n  ".join(["  ".join(changes.headline(row)), *changes.lines(row)]),
    ]
    if skipped := [one_line(f"{trial.name}: {trial.detail}", 240) for trial in result.trials if trial.shows is None]:
        blocks.append("\n  ".join(["Skipped:", *skipped]))
    if culprit.range is not None:
        lines = [f"Undecided: {culprit.detail}"]
    else:
        lines = [f"{'Culprit' if culprit.is_found else 'No culprit'}: {culprit.detail}"]
    if culprit.last_without and culprit.package:
        lines.append(f"{culprit.package} {culprit.last_without} does not show it")
    if result.evidence is not None:
        lines += changes.lines(result.evidence)
    tried = f"{counted(len(result.trials), 'stack')} tried\nResults: {result.ends.folder}"
    return "\n\n".join([*blocks, "\n  ".join(lines), tried])
