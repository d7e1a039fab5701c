"""The `compare` and `bisect` commands."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.cli.config import given_of, load_config, over
from envaudit.cli.output import exit_status, show
from envaudit.cli.progress import Bar
from envaudit.compare.bisection.runner import bisect
from envaudit.compare.options import CompareOptions
from envaudit.compare.runner import compare_stacks
from envaudit.compare.stored import compare_runs
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.report.bisection import summarise_bisection
from envaudit.report.comparison import summarise_comparison, write_reports
from envaudit.report.files import keep_reports
from envaudit.stacks.spec import parse_stack
from envaudit.store.claim import claim
from envaudit.store.comparison import COMPARISON, Comparison
from envaudit.store.kinds import COMPARISON_FILES
from envaudit.store.run import RESULTS, load_run

_FOR_AUDITS = ("stack", "venvs", "out")
"""A config file's `out` is the folder of its audits, which a comparison must not write over."""


def comparison_settings(parameters: dict[str, Any]) -> dict[str, Any]:
    config = {name: value for name, value in load_config(Path.cwd()).items() if name not in _FOR_AUDITS}
    return over(config, given_of(parameters))


def out_folder(settings: dict[str, Any]) -> Path | None:
    return Path(settings["out"]).expanduser() if "out" in settings else None


def compare_command(parameters: dict[str, Any]) -> int:
    old, new = parameters.pop("old"), parameters.pop("new")
    runs = [_run_folder(side) for side in (old, new)]
    settings = comparison_settings(parameters)
    out = out_folder(settings)
    if runs[0] and runs[1]:
        options = CompareOptions.from_json(
            {**settings, "targets": [], "policy": None, "kwargs": [], **given_of(parameters)}
        )
        with claim(out, COMPARISON_FILES) as held:
            comparison = replace(compare_runs(options, load_run(runs[0]), load_run(runs[1])), folder=held.folder)
            held.write(COMPARISON, comparison.to_text())
            return conclude(comparison, settings)
    if any(runs):
        raise UsageError("one side is a stored run and the other a stack; give two runs, or two stacks")
    options, specs = CompareOptions.from_json(settings), (parse_stack(old), parse_stack(new))
    with claim(out, COMPARISON_FILES) as held:
        with closing(Bar()) as bar:
            comparison = compare_stacks(options, *specs, held.folder, bar)
        return conclude(comparison, settings)


def bisect_command(parameters: dict[str, Any]) -> int:
    old, new = parse_stack(parameters.pop("old")), parse_stack(parameters.pop("new"))
    parameters["targets"] = [parameters.pop("target")]
    settings = comparison_settings(parameters)
    with closing(Bar()) as bar:
        result = bisect(CompareOptions.from_json(settings), old, new, out_folder(settings), bar)
    write_reports(result.ends)
    show(result.to_text().strip() if settings.get("json") else summarise_bisection(result))
    if result.culprit is not None and not result.culprit.is_found:
        raise EnvauditError(f"could not name what did it: {result.culprit.detail}")
    return exit_status(bool(result.culprit), [] if result.culprit else result.ends.obstacles, settings)


def conclude(comparison: Comparison, settings: dict[str, Any]) -> int:
    keep_reports(comparison)
    show(comparison.to_text().strip() if settings.get("json") else summarise_comparison(comparison))
    return exit_status(bool(comparison.failing), comparison.obstacles, settings)


def _run_folder(text: str) -> Path | None:
    path = Path(text).expanduser()
    try:
        return path if (path / RESULTS).is_file() else path.parent if path.name == RESULTS and path.is_file() else None
    except OSError:  # requirements can be longer than a file's name may be
        return None
