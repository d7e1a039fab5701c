"""A run as a person reads it: in a terminal, findings first; and the sentences that all its reports share."""

import json
import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from envaudit.audit.checks import PHASES
from envaudit.audit.checks.base import checks_of
from envaudit.audit.results import Run
from envaudit.audit.rows import Finding, Note, Row, Verdict
from envaudit.core.causes import REMEDIES
from envaudit.core.seeding import UNSEEDED
from envaudit.core.text import counted, few, one_line
from envaudit.render.text import FEW_ROWS, section
from envaudit.runs.shards import provenance


def summarise(run: Run) -> str:
    several_stacks = len({row.stack for row in run.rows}) > 1
    unchecked = [row for row in run.rows if row.check.status in ("fail", "timeout")]
    blocks = []
    for row in run.with_findings:
        heading = "  ".join(headline(row)) + (f"  ({row.stack})" if several_stacks else "")
        blocks.append("\n  ".join([heading, *finding_lines(row, run.folder)]))
    blocks += [
        section("not_run", [f"{title(row)}: {one_line(row.not_run, 150)}" for row in run.rows if row.not_run]),
        section("Stale waivers", run.meta["stale_waivers"]),
        section(
            "The upstream checker did not pass (this changes no verdict)",
            [f"{title(row)}  {row.check.status}: {one_line(row.check.detail, 150)}" for row in unchecked],
        ),
        section("Notes", _notes(run)),
        _for_few(run, "Coverage", describe_coverage),
        _for_few(run, "Costs", lambda row: describe_speed(row) if "perf" in row.phases else ""),
        f"{totals(run)}\n{scope(run)}\nResults: {run.folder}",
    ]
    return "\n\n".join(filter(None, blocks))


def _notes(run: Run) -> list[str]:
    if len(run.rows) <= FEW_ROWS:
        quiet = [(row, note) for row in run.rows for note in row.notes if not note.fails]
        return [f"{title(row)}: {'; '.join(lines_of_note(note, run.folder))}" for row, note in quiet]
    counts = Counter(note.kind for row in run.rows for note in row.notes)
    return [f"{kind}: {counted(count, 'environment')}" for kind, count in counts.most_common()]


def _for_few(run: Run, heading: str, describe: Callable[[Row], str]) -> str:
    lines = [f"{title(row)}: {describe(row)}" for row in run.rows if describe(row)]
    return section(heading, lines) if len(run.rows) <= FEW_ROWS else ""


def title(row: Row) -> str:
    return one_line(f"{row.id} {json.dumps(row.kwargs)}" if row.kwargs else row.id)


def headline(row: Row) -> list[str]:
    words = [title(row), row.verdict.value]
    if row.findings and (rate := row.findings[0].rate):
        words.append(f"{rate[0]} of {counted(rate[1], 'seed')}")
    if row.findings and not row.fails:
        words.append("waived")
    words += [f"fails on {note.kind}" for note in row.notes if note.fails]
    return words


def finding_lines(row: Row, folder: Path) -> list[str]:
    """And those of the notes that fail."""
    lines = [line for index, finding in enumerate(row.findings) for line in lines_of(finding, folder, named=index > 0)]
    return lines + [line for note in row.notes if note.fails for line in lines_of_note(note, folder)]


def lines_of_note(note: Note, folder: Path | None = None) -> list[str]:
    lines = [f"{note.kind}: {one_line(note.detail, 300)}"]
    if note.reproducer and folder is not None:
        lines.append(f"see it: python {shlex.quote(str(folder / note.reproducer))}")
    return lines


def lines_of(finding: Finding, folder: Path | None = None, named: bool = False) -> list[str]:
    lines = [f"also {finding.kind.value}: {finding.placed}" if named else finding.placed]
    if finding.kind not in (Verdict.CRASHED, Verdict.TIMEOUT):
        lines.append(f"cause: {finding.cause.value} ({REMEDIES[finding.cause].meaning})")
        for word, names in (("at", finding.places), ("in", finding.attributes)):
            if names:
                lines[-1] += f" {word} {', '.join(names)}"
    if finding.fix:
        lines.append(f"fix: {finding.fix}")
    if finding.reproducer and folder is not None:
        lines.append(f"see it: python {shlex.quote(str(folder / finding.reproducer))}")
    if finding.waived:
        lines.append(f"waived: {finding.waived}")
    return lines


def describe_coverage(row: Row) -> str:
    coverage = row.coverage
    parts = [words for check in checks_of(PHASES) for words in check.coverage_words(coverage)]
    if parts and (seeding := row.description.seeding):
        parts.insert(
            1,
            "nothing takes its seed, so each play has a new instance"
            if seeding == UNSEEDED
            else f"seeded with {seeding}",
        )
    if coverage.left_out:
        parts.append(f"left out, as they do not replay: {few(coverage.left_out)}")
    if coverage.constant_fields:
        parts.append(f"never varied: {few(coverage.constant_fields)}")
    parts += coverage.needless.values()
    for reason in dict.fromkeys(coverage.skipped.values()):
        phases = [phase for phase in coverage.skipped if coverage.skipped[phase] == reason]
        parts.append(f"no {', '.join(phases)}, as {reason}")
    return "; ".join(parts)


def describe_speed(row: Row) -> str:
    speed, reset = (row.measurements[name] for name in ("steps_per_second", "reset_seconds"))
    if speed.value is None or reset.value is None:
        return f"not measured ({speed.missing or reset.missing})"
    words = f"{speed.value:,.{0 if speed.value >= 100 else 1}f} steps/s, reset {reset.value * 1e3:,.3f} ms"
    if (compilation := row.measurements.get("compile_seconds")) and compilation.value:
        words += f", compilation {compilation.value:,.2f} s"
    instructions = row.measurements.get("step_instructions")
    if instructions and instructions.value:
        words += f", {instructions.value:,.0f} instructions a step"
    return words


def totals(run: Run) -> str:
    counts = Counter(row.verdict for row in run.rows)
    verdicts = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict if counts[verdict])
    waived = len(run.with_findings) - len(run.failing)
    return f"{counted(len(run.rows), 'environment')}: {verdicts}{f' ({waived} waived)' if waived else ''}"


def scope(run: Run) -> str:
    """What the verdicts cover, and what they let pass."""
    protocol = run.meta["protocol"]
    phases = ", ".join(protocol["phases"])
    if "replay" in protocol["phases"]:
        seeds = ", ".join(map(str, protocol["seeds"]))
        sentences = [f"Phases: {phases}. A replay is {protocol['replay_steps']:,} steps for each of the seeds {seeds}."]
    else:
        sentences = [f"Nothing was replayed: the verdicts cover only {phases}."]
    if protocol["policy"]:
        sentences.append(f"Actions came from the policy {protocol['policy']}.")
    if protocol.get("reset_options"):
        sentences.append(f"Reset options: {', '.join(map(json.dumps, protocol['reset_options']))}.")
    if protocol["ignored"]:
        sentences.append(f"Ignored: {', '.join(protocol['ignored'])}.")
    if protocol["tolerance"]:
        sentences.append(f"Numbers within a tolerance of {protocol['tolerance']:g} count as equal.")
    for stack in run.meta["stacks"]:
        sentences += [f"In {stack['name']}, {note}." for note in stack.get("notes", ())]
    return one_line(" ".join([*sentences, *provenance(run.meta, sum(bool(row.reused) for row in run.rows))]), 2000)
