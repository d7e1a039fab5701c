"""The `audit` and `list` commands."""

import ctypes
import json
import shlex
from contextlib import closing, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from envaudit.audit.options import Options
from envaudit.audit.plan import make_plan
from envaudit.audit.resuming import stored_options
from envaudit.audit.runner import run_audit
from envaudit.audit.session import Session
from envaudit.cli.config import checked, load_config
from envaudit.cli.output import say, show
from envaudit.cli.progress import ProgressListener
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.report.summary import summarise
from envaudit.store.run import REQUEST, RESULTS, RUNS, latest_run_folder

_M_ARENA_MAX = -8
_CHOOSE_TARGETS, _CHOOSE_STACKS = {"targets", "suite"}, {"stack", "venvs"}


def audit_command(parameters: dict[str, Any]) -> int:
    _share_one_heap()
    resume = parameters.pop("resume")
    given = _given(parameters)
    settings = _over(load_config(Path.cwd()), given)
    out = Path(settings["out"]).expanduser() if "out" in settings else None
    with closing(ProgressListener()) as listener:
        if resume:
            named = given.get("targets", [])
            if out is None and len(named) == 1 and Path(named[0], REQUEST).is_file():  # --resume DIR
                out = Path(given.pop("targets")[0])
            out = out or latest_run_folder()
            if out is not None and (out / REQUEST).is_file():
                settings = _over({**settings, **stored_options(out)}, given)
            elif out is None or (out / RESULTS).exists() or not (_CHOOSE_TARGETS | _CHOOSE_STACKS) & set(settings):
                raise UsageError(f"there is no run to resume in {out or RUNS}")
            else:
                listener.say(f"There is no run in {out} yet; starting one")
                resume = False
        try:
            run = run_audit(_options(settings), out, resume, listener)
        except BaseException:
            if listener.folder is not None:
                command = f"envaudit audit --resume --out {shlex.quote(str(listener.folder))}"
                listener.say(f"Stopped. The finished rows are saved; to go on: {command}")
            raise
    show((run.folder / RESULTS).read_bytes().strip() if settings.get("json") else summarise(run))
    if run.obstacles:
        raise EnvauditError("could not judge: " + "\n".join(run.obstacles[:5]))
    return 1 if run.failing and not settings.get("exit_zero") else 0


def list_command(parameters: dict[str, Any]) -> None:
    settings = _over(load_config(Path.cwd()), _given(parameters))
    options = _options({**settings, "kwargs": []})
    with closing(Session(options, say)) as session:
        plan = make_plan(session)
    rows = [{"id": s.target.id, "stack": s.stack.spec.name, "group": s.target.group} for s in plan.subjects]
    if settings.get("json"):
        show(json.dumps({"schema": 1, "environments": rows}, indent=1))
    else:
        width = max(len(row["id"]) for row in rows)
        show("\n".join(f"{row['id']:{width}}  {row['stack']}  {row['group']}" for row in rows))
    if plan.problems:
        raise EnvauditError("\n".join(plan.problems))


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each would stay as large as the largest rollout it has read."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _given(parameters: dict[str, Any]) -> dict[str, Any]:
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in parameters.items()}
    return {name: checked(name, value) for name, value in values.items() if not (value in (None, []) or value is False)}


def _over(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The command line wins, also over the other way to choose the same thing."""
    replaced = {name for names in (_CHOOSE_TARGETS, _CHOOSE_STACKS) if names & set(given) for name in names}
    return {**{name: value for name, value in base.items() if name not in replaced}, **given}


def _options(settings: dict[str, Any]) -> Options:
    return Options.from_json({each.name: settings[each.name] for each in fields(Options) if each.name in settings})
