"""A history as a person reads it in a terminal."""

from envaudit.core.text import counted, one_line
from envaudit.history.runner import Followed
from envaudit.report import changes
from envaudit.report.summary import section


def summarise_history(followed: Followed) -> str:
    blocks = [
        section(
            "Cannot be installed", [one_line(f"{r.name}: {r.problem}", 240) for r in followed.releases if r.problem]
        )
    ]
    installed = [release for release in followed.releases if release.problem is None]
    for old, new, comparison in zip(installed, installed[1:], followed.comparisons, strict=False):
        subject = f" ({new.subject})" if new.subject else ""
        heading = f"{old.name} -> {new.name}{subject}: {'; '.join(changes.totals(comparison))}"
        details = len(comparison.rows) == 1
        lines = [
            line
            for row in comparison.news
            for line in ["  ".join(changes.headline(row)), *changes.lines(row) * details]
        ]
        blocks.append(section(heading, lines).replace(":\n", "\n", 1) or heading)
    failing = sum(bool(comparison.failing) for comparison in followed.comparisons)
    word = "commit" if followed.releases[0].commit else "release"
    total = f"{counted(len(followed.releases), word)}, {failing} with a regression or a change under the same id"
    return "\n\n".join(filter(None, [*blocks, f"{total}\nResults: {followed.history.folder}"]))
