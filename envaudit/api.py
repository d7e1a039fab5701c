"""envaudit from Python, and from pytest. The environment still runs in processes of its own."""

import inspect
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from envaudit.audit.options import PHASES, Options
from envaudit.audit.runner import run_audit
from envaudit.audit.waivers import Waiver
from envaudit.compare.options import CompareOptions
from envaudit.compare.pins import keeping
from envaudit.compare.pins.file import DEFAULT_FILE
from envaudit.compare.runner import compare_stacks
from envaudit.core.causes import Cause
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.results import Finding, Row, Verdict
from envaudit.report.comparison import summarise_comparison
from envaudit.report.files import ReportFiles, keep_reports
from envaudit.report.summary import summarise
from envaudit.running.progress import Progress
from envaudit.running.settings import Settings
from envaudit.stacks.spec import parse_stack
from envaudit.store.comparison import Change, Comparison, Trend, load_comparison
from envaudit.store.run import Run, load_run
from envaudit.training.success import SuccessTracker

__all__ = [
    "Cause",
    "Change",
    "Comparison",
    "EnvauditError",
    "Finding",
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
_Asked = TypeVar("_Asked", bound=Settings)
_UNTIMED = tuple(phase for phase in PHASES if phase not in ("check", "perf"))


def audit(
    *targets: Named,
    kwargs: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
    stack: str | Sequence[str] = (),
    runtime: str = "auto",
    imports: str | Sequence[str] = (),
    path: str | Path | Sequence[str | Path] = (),
    phases: str | Sequence[str] = PHASES,
    policy: Named | None = None,
    ignore: str | Sequence[str] = (),
    tolerance: float = 0.0,
    waivers: Sequence[Waiver] = (),
    budget: float = Options.budget,
    timeout: float = Options.timeout,
    workers: int | None = None,
    out: str | Path | None = None,
    fresh: bool = False,
) -> Run:
    """Does what `envaudit audit` does, prints nothing, and reads no config file. Findings are returned, not raised."""
    options = _settings(
        Options,
        targets,
        kwargs=kwargs,
        stack=stack,
        runtime=runtime,
        imports=imports,
        path=path,
        phases=phases,
        timeout=timeout,
        workers=workers,
        policy=policy,
        ignore=ignore,
        tolerance=tolerance,
        budget=budget,
        fresh=fresh,
        waivers=tuple({key: value for key, value in asdict(each).items() if value is not None} for each in waivers),
    )
    run = run_audit(options, None if out is None else Path(out), False, ReportFiles())
    return replace(run, rows=tuple(run.rows))


def compare(old: str, new: str, *targets: Named, out: str | Path | None = None, **options: Any) -> Comparison:
    """Does what `envaudit compare` does with two stacks. Takes `least_effect`, and the options of `audit`."""
    settings = replace(_settings(CompareOptions, targets, stack=old, **options), stack=())
    comparison = compare_stacks(
        settings, parse_stack(old), parse_stack(new), None if out is None else Path(out), Progress()
    )
    keep_reports(comparison)
    return comparison


def verify(*targets: Named, file: str | Path = DEFAULT_FILE, **options: Any) -> Comparison:
    """Does what `envaudit verify` does, and writes nothing."""
    checked = keeping.verify(_settings(Settings, targets, **options), Path(file), False, Progress()).checked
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
    if run.failing or run.obstacles or any(row.not_run for row in run.rows):
        raise AssertionError("\n".join([summarise(run), *run.obstacles]))
    if pin is not None:
        shared = {name: value for name, value in options.items() if name not in ("out", "waivers")}
        checked = verify(target, file=pin, **{**shared, "kwargs": options.get("kwargs") or {}})
        if checked.failing or checked.obstacles:
            raise AssertionError(f"{summarise_comparison(checked)}\nIf this is meant: envaudit verify --accept")
    return run


def _settings(kind: type[_Asked], targets: Sequence[Named], **given: Any) -> _Asked:
    """From the forms that callers may use to those of the settings."""
    kwargs, path = given.get("kwargs", ()), given.get("path", ())
    try:
        sweep = [kwargs] if isinstance(kwargs, Mapping) else kwargs
        given["kwargs"] = tuple(json.loads(json.dumps(dict(each), allow_nan=False)) for each in sweep)
    except (TypeError, ValueError) as error:
        raise UsageError(f"kwargs must be plain JSON values; for others, write a factory: {error}") from error
    paths = map(str, [path] if isinstance(path, str | Path) else path)
    given["path"] = (*paths, *(() if given.get("stack") else _callers_folders()))
    given.update({name: _several(given[name]) for name in ("stack", "imports", "ignore") if name in given})
    if "phases" in given:
        given["phases"] = tuple(phase.strip() for item in _several(given["phases"]) for phase in item.split(","))
    if given.get("policy") is not None:
        given["policy"] = _spelling(given["policy"])
    return kind(targets=tuple(map(_spelling, targets)), **given)


def _several(value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _spelling(named: Named) -> str:
    if isinstance(named, str):
        return named
    name, module = getattr(named, "__qualname__", "<"), inspect.getmodule(named)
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
