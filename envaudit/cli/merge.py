"""The `merge` command."""

from pathlib import Path

from envaudit.cli import audit, compare, history
from envaudit.cli.request import Request
from envaudit.merging.joining import merge_audits, merge_comparisons, merge_histories
from envaudit.merging.parts import find_parts
from envaudit.report.files import ReportFiles
from envaudit.stacks.families import shipped_families
from envaudit.store.claim import claim
from envaudit.store.comparison import COMPARISON
from envaudit.store.history import HISTORY_FILES
from envaudit.store.kinds import AUDIT_FILES, COMPARISON_FILES
from envaudit.store.run import RESULTS


def merge_command(request: Request, folders: list[str]) -> int:
    kind, parts = find_parts([Path(folder).expanduser() for folder in folders], request.out)
    files = {RESULTS: AUDIT_FILES, COMPARISON: COMPARISON_FILES}.get(kind, HISTORY_FILES)
    with claim(request.out, files) as held:
        out = held.folder
        if kind == RESULTS:
            return audit.conclude(merge_audits(parts, out, ReportFiles()), request)
        if kind == COMPARISON:
            return compare.conclude(merge_comparisons(parts, out), request)
        outcome, problems = merge_histories(parts, out)
        return history.conclude(outcome, shipped_families().get(outcome.history.meta["name"]), problems, request)
