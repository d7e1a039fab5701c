"""The `merge` command."""

from pathlib import Path

from envaudit.cli import audit, compare, history
from envaudit.cli.request import Request
from envaudit.merging.joining import merge_audits, merge_comparisons, merge_histories
from envaudit.merging.parts import find_parts
from envaudit.report.files import ReportFiles
from envaudit.stacks.families import shipped_families
from envaudit.store.comparison import COMPARISON
from envaudit.store.run import RESULTS, require_no_other, run_folder


def merge_command(request: Request, folders: list[str]) -> int:
    kind, parts = find_parts([Path(folder).expanduser() for folder in folders], request.out)
    with run_folder(request.out) as out:
        require_no_other(out, kind)
        if kind == RESULTS:
            return audit.conclude(merge_audits(parts, out, ReportFiles()), request)
        if kind == COMPARISON:
            return compare.conclude(merge_comparisons(parts, out), request)
        outcome, problems = merge_histories(parts, out)
        return history.conclude(outcome, shipped_families().get(outcome.history.meta["name"]), problems, request)
