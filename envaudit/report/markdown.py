"""`summary.md`: a run, for a pull request."""

import re
from pathlib import Path

from envaudit.core.text import one_line
from envaudit.report import wording
from envaudit.store.run import Run


def markdown_of(run: Run) -> str:
    blocks = [f"## envaudit: {run.judgement.value}", escaped(f"{wording.totals(run)}. {wording.scope(run)}")]
    for row in run.with_findings:
        blocks += [f"### {escaped(', '.join(wording.headline(row)))}", fenced(wording.finding_lines(row, Path()))]
    for heading, items in (("Could not judge", run.obstacles), ("Stale waivers", run.meta["stale_waivers"])):
        if items:
            blocks += [f"### {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    table = ["| Environment | Verdict | Upstream check | Coverage | Notes |", "|---|---|---|---|---|"]
    for row in run.rows:
        notes = "; ".join([*filter(None, [row.not_run]), *(note.detail for note in row.notes)])
        cells = (wording.title(row), row.verdict.value, row.check.status, wording.describe_coverage(row), notes)
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    blocks += ["<details><summary>All environments</summary>", "\n".join(table), "</details>"]
    return "\n\n".join(blocks) + "\n"


def fenced(lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def escaped(text: str) -> str:
    """Markup, HTML and mentions stay text."""
    text = re.sub(r"([\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=//))", r"\\\1", one_line(text, 2000))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")
