"""The `merge` command."""

from pathlib import Path
from typing import Any

from envaudit.cli import audit, compare, history
from envaudit.cli.config import shared_settings
from envaudit.merging.joining import merge_audits, merge_comparisons, merge_histories
from envaudit.merging.parts import find_parts
from envaudit.report.files import ReportFiles
from envaudit.stacks.families import shipped_families
from envaudit.store.comparison import COMPARISON
from envaudit.store.run import RESULTS, require_no_other, run_folder


def merge_command(parameters: dict[str, Any]) -> int:
    places = [Path(each).expanduser() for each in parameters.pop("folders")]
    settings = shared_settings(parameters)
    kind, folders = find_parts(places, Path(settings["out"]).expanduser() if "out" in settings else None)
    with run_folder(settings.get("out")) as out:
        require_no_other(out, kind)
        if kind == RESULTS:
            return audit.conclude(merge_audits(folders, out, ReportFiles()), settings)
        if kind == COMPARISON:
            return compare.conclude(merge_comparisons(folders, out), settings)
        outcome, problems = merge_histories(folders, out)
        return history.conclude(outcome, shipped_families().get(outcome.history.meta["name"]), problems, settings)
