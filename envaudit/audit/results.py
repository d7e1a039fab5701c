"""A run and its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.audit.journal import read_journal
from envaudit.audit.rows import Row, Verdict
from envaudit.core.codec import from_json
from envaudit.core.files import read_json, reading
from envaudit.core.judgement import Judgement
from envaudit.runs.folder.kinds import RESULTS

SCHEMA = 1


@dataclass(frozen=True)
class Run:
    folder: Path
    meta: dict[str, Any]
    rows: Sequence[Row]

    @property
    def failing(self) -> list[Row]:
        """The rows with a finding that is not waived, worst first."""
        return [row for row in self.with_findings if row.fails]

    @property
    def with_findings(self) -> list[Row]:
        """The failing rows first, each kind worst first."""
        return sorted((row for row in self.rows if row.findings), key=lambda row: (not row.fails, row.verdict.rank))

    @property
    def obstacles(self) -> list[str]:
        """Why the run cannot count as a pass, whatever it found."""
        reasons = [*self.meta["problems"], *(f"{row.id}: {row.not_run}" for row in self.rows if row.unjudged)]
        if not self.rows and self.meta.get("shard"):
            return [*reasons, "this shard has no environment"]
        if not reasons and all(row.verdict is Verdict.NOT_RUN for row in self.rows):
            return ["no environment could be run"]
        return reasons

    @property
    def judgement(self) -> Judgement:
        return Judgement.of(bool(self.failing), self.obstacles)


def load_run(folder: Path) -> Run:
    data = read_json(folder / RESULTS, SCHEMA)
    with reading(folder / RESULTS):
        rows = None if data["meta"].get("finished") else read_journal(folder)
        return Run(folder, data["meta"], (from_json(tuple[Row, ...], data["environments"])) if rows is None else rows)
