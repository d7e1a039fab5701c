"""Joins the shards of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envaudit.compare.results import COMPARISON, Comparison, load_comparison
from envaudit.runs.conditions.terms import stack_terms
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import COMPARISON_FILES
from envaudit.runs.shards import gathered, in_order, join_logs, joined_meta


def merge_comparisons(folders: Sequence[Path], out: Path) -> Comparison:
    def conditions(part: Comparison) -> dict[str, Any]:
        sides = [{**part.meta[side], "name": f"{side.upper()} {part.meta[side]['name']}"} for side in ("old", "new")]
        return {**part.meta["protocol"], **stack_terms(sides)}

    parts = in_order(list(map(load_comparison, folders)), conditions, lambda part: bool(part.meta["finished"]))
    rows = tuple(row for _, row in gathered(parts, [part.rows for part in parts]))
    comparison = Comparison(out, joined_meta(parts), rows)
    with claim(out, COMPARISON_FILES) as held:
        held.write(COMPARISON, comparison.to_text())
        join_logs(folders, held)
    return comparison
