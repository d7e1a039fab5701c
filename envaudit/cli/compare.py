"""The `compare` and `bisect` commands."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from envaudit.audit.results import load_run
from envaudit.cli.progress import Bar
from envaudit.cli.request import Request
from envaudit.compare.bisection.report import summarise_bisection
from envaudit.compare.bisection.runner import bisect
from envaudit.compare.options import CompareOptions
from envaudit.compare.report import summarise_comparison, write_reports
from envaudit.compare.results import COMPARISON, Comparison
from envaudit.compare.runner import compare_stacks
from envaudit.compare.stored import compare_runs
from envaudit.core.errors import UsageError
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import BISECTION_FILES, COMPARISON_FILES, RESULTS
from envaudit.stacks.spec import parse_stack


def compare_command(request: Request, old: str, new: str) -> int:
    runs = [_run_folder(side) for side in (old, new)]
    if runs[0] and runs[1]:
        options = CompareOptions.from_json(
            {**request.values, "targets": [], "policy": None, "kwargs": [], **request.given}
        )
        with claim(request.out, COMPARISON_FILES) as held:
            comparison = replace(compare_runs(options, load_run(runs[0]), load_run(runs[1])), folder=held.folder)
            held.write(COMPARISON, comparison.to_text())
            return conclude(comparison, request)
    if any(runs):
        raise UsageError("one side is a stored run and the other a stack; give two runs, or two stacks")
    options, specs = CompareOptions.from_json(request.values), (parse_stack(old), parse_stack(new))
    with claim(request.out, COMPARISON_FILES) as held:
        with closing(Bar()) as bar:
            comparison = compare_stacks(options, *specs, held.folder, bar)
        return conclude(comparison, request)


def bisect_command(request: Request, old: str, new: str) -> int:
    options, specs = CompareOptions.from_json(request.values), (parse_stack(old), parse_stack(new))
    with claim(request.out, BISECTION_FILES) as held:
        with closing(Bar()) as bar:
            result = bisect(options, *specs, held.folder, bar)
        write_reports(result.ends)
    request.report(result.to_text(), summarise_bisection(result))
    if result.culprit is None:
        return request.exit_status(False, result.ends.obstacles)
    if result.culprit.is_found:
        return request.exit_status(True, [])
    return request.exit_status(False, [f"could not name what did it: {result.culprit.detail}"])


def conclude(comparison: Comparison, request: Request) -> int:
    write_reports(comparison)
    request.report(comparison.to_text(), summarise_comparison(comparison))
    return request.exit_status(bool(comparison.failing), comparison.obstacles)


def _run_folder(text: str) -> Path | None:
    path = Path(text).expanduser()
    try:
        return path if (path / RESULTS).is_file() else path.parent if path.name == RESULTS and path.is_file() else None
    except OSError:  # requirements can be longer than a file's name may be
        return None
