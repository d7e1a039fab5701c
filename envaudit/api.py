"""envaudit from Python, and from pytest. The environment still runs in processes of its own."""

import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.audit.checks import PHASES
from envaudit.audit.options import Options, Waiver
from envaudit.audit.report import summarise
from envaudit.audit.report_files import ReportFiles
from envaudit.audit.results import Run, load_run
from envaudit.audit.rows import Finding, Row, Verdict
from envaudit.audit.runner import run_audit
from envaudit.commands import COMMANDS
from envaudit.compare.pins.file import DEFAULT_FILE
from envaudit.compare.pins.runner import verify_file
from envaudit.compare.ports.options import PortOptions
from envaudit.compare.ports.runner import compare_stacks_or_port
from envaudit.compare.report import summarise_comparison
from envaudit.compare.report_files import write_reports
from envaudit.compare.results import Change, Comparison, Trend, load_comparison
from envaudit.core.causes import Cause
from envaudit.core.codec import to_json
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.judgement import Judgement
from envaudit.core.text import suggestion
from envaudit.runs.claim import claim
from envaudit.runs.declaring import Option, options_of
from envaudit.runs.folder import COMPARISON_FILES
from envaudit.runs.progress import Progress
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import parse_stack
from envaudit.training.convergence import SuccessTracker

__all__ = [
    "Cause",
    "Change",
    "Comparison",
    "EnvauditError",
    "Finding",
    "Judgement",
    "Row",
    "Run",
    "SuccessTracker",
    "Trend",
    "Verdict",
    "Waiver",
    "assert_replays",
    "audit",
    "compare",
    "load_comparison",
    "load_run",
    "verify",
]

Named = str | Callable[..., Any]
"""As on the command line, or a class or function at the top of a module."""
_UNTIMED = tuple(phase for phase in PHASES if phase not in ("check", "perf"))


def audit(*targets: Named, out: str | Path | None = None, **options: Any) -> Run:
    """Does what `envaudit audit` does, prints nothing, and reads no config file. Findings are returned, not raised.

    The options are those of the command, named as in a config file. One value may stand for a list of one.
    """
    asked = Options.from_json(_values("audit", targets, options))
    run = run_audit(asked, None if out is None else Path(out), False, ReportFiles())
    return replace(run, rows=tuple(run.rows))


def compare(old: str, new: str, *targets: Named, out: str | Path | None = None, **options: Any) -> Comparison:
    """Does what `envaudit compare` does with two stacks, and takes its options."""
    asked = PortOptions.from_json(_values("compare", targets, options))
    with claim(None if out is None else Path(out), COMPARISON_FILES) as held:
        comparison = compare_stacks_or_port(asked, parse_stack(old), parse_stack(new), held, Progress())
        write_reports(comparison)
    return comparison


def verify(*targets: Named, file: str | Path = DEFAULT_FILE, **options: Any) -> Comparison:
    """Does what `envaudit verify` does, takes its options, and writes nothing."""
    asked = Settings.from_json(_values("verify", targets, options))
    checked = verify_file(asked, Path(file), False, Progress()).checked
    assert checked is not None
    return checked


def assert_replays(target: Named, pin: str | Path | None = None, **options: Any) -> Run:
    """Fails with the report unless the target passes. Takes the options of `audit`, and skips check and perf.

    Without `out`, the run's folder is temporary, and stays only if the assertion fails. With `pin`, a pin file,
    the target must also behave as it says.
    """
    __tracebackhide__ = True
    folder = None if options.get("out") else tempfile.mkdtemp(prefix="envaudit-run-")
    run = None
    try:
        run = audit(target, **{"phases": _UNTIMED, **options, "out": folder or options["out"]})
    finally:
        if folder is not None and not (run and run.failing):
            shutil.rmtree(folder, ignore_errors=True)
    if run.judgement is not Judgement.PASSED or any(row.not_run for row in run.rows):
        raise AssertionError("\n".join([summarise(run), *run.obstacles]))
    if pin is not None:
        shared = {name: value for name, value in options.items() if name in _arguments("verify")}
        checked = verify(target, file=pin, **{**shared, "kwargs": options.get("kwargs") or {}})
        if checked.judgement is not Judgement.PASSED:
            raise AssertionError(f"{summarise_comparison(checked)}\nIf this is meant: envaudit verify --accept")
    return run


def _arguments(command: str) -> dict[str, Option]:
    """The command's options, but for those that say how the command line prints and exits."""
    declared = options_of(COMMANDS[command].classes[0])
    return {name: option for name, option in COMMANDS[command].options.items() if name in declared.keys() - {"targets"}}


def _values(command: str, targets: Sequence[Named], given: Mapping[str, Any]) -> dict[str, Any]:
    known = _arguments(command)
    values = {"targets": list(map(_spelling, targets))}
    for name, value in given.items():
        if name not in known:
            raise UsageError(f"{command}() has no option {name!r}.{suggestion(name, known)}")
        if value is not None:
            values[name] = known[name].checked(_plain(value))
    if "stack" in known and not values.get("stack"):
        values["path"] = [*values.get("path", ()), *_callers_folders()]
    return values


def _plain(value: Any) -> Any:
    """As a config file would hold it."""
    if isinstance(value, Waiver):
        return {key: text for key, text in to_json(value).items() if text is not None}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return list(map(_plain, value))
    if callable(value):
        return _spelling(value)
    return value


def _spelling(named: Named) -> str:
    if isinstance(named, str):
        return named
    name = getattr(named, "__qualname__", "<")
    module = inspect.getmodule(named)
    file = getattr(module, "__file__", None)
    if "<" in name or module is None or file is None:
        raise UsageError(f"{named!r} cannot be made in another process; give a class or function at the top of a file")
    top = module.__name__.partition(".")[0]
    is_importable = any(Path(folder, top).is_dir() or Path(folder, f"{top}.py").is_file() for folder in sys.path)
    return f"{module.__name__ if is_importable and top != '__main__' else os.path.relpath(file)}:{name}"


def _callers_folders() -> list[str]:
    """What pytest or the caller added to the import path."""
    own = tuple(os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix))
    return [folder for folder in sys.path if os.path.isdir(folder) and not folder.startswith(own)]
