"""The `audit` and `list` commands."""

import ctypes
import json
import shlex
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from envaudit.audit.options import Options
from envaudit.audit.resuming import stored_options
from envaudit.audit.runner import run_audit
from envaudit.cli.backends import write_benchmarks
from envaudit.cli.config import CHOOSE_STACKS, CHOOSE_TARGETS, given_of, load_config, over, settings_of
from envaudit.cli.output import exit_status, say, show
from envaudit.cli.progress import ProgressListener
from envaudit.core.errors import EnvauditError, UsageError
from envaudit.report.isaac.backends import backends_of
from envaudit.report.isaac.benchmark import preset_of
from envaudit.report.isaac.phases import of_row
from envaudit.report.summary import summarise
from envaudit.running.plan import make_plan
from envaudit.running.session import Session
from envaudit.store.claim import claim
from envaudit.store.journal import JOURNAL
from envaudit.store.kinds import AUDIT_FILES
from envaudit.store.run import REQUEST, RESULTS, RUNS, Run, latest_run_folder

_M_ARENA_MAX = -8


def audit_command(parameters: dict[str, Any]) -> int:
    _share_one_heap()
    resume = parameters.pop("resume")
    given = given_of(parameters)
    settings = over(load_config(Path.cwd()), given)
    backends = backends_of(settings.get("backend", ()))
    out = Path(settings["out"]).expanduser() if "out" in settings else None
    with closing(ProgressListener()) as listener:
        if resume:
            named = given.get("targets", [])
            if out is None and len(named) == 1 and Path(named[0], REQUEST).is_file():  # --resume DIR
                out = Path(given.pop("targets")[0])
            out = out or latest_run_folder()
            if out is not None and (out / REQUEST).is_file():
                settings = over({**settings, **stored_options(out)}, given)
            elif out is None or (out / RESULTS).exists() or not (CHOOSE_TARGETS | CHOOSE_STACKS) & set(settings):
                raise UsageError(f"there is no run to resume in {out or RUNS}")
            else:
                listener.say(f"There is no run in {out} yet; starting one")
                resume = False
        try:
            options = Options.from_json(settings)
            with claim(out, AUDIT_FILES, (RESULTS, REQUEST, JOURNAL) if resume else ()) as held:
                run = run_audit(options, held.folder, resume, listener)
        except BaseException:
            if listener.folder is not None:
                command = f"envaudit audit --resume --out {shlex.quote(str(listener.folder))}"
                listener.say(f"Stopped. The finished rows are saved; to go on: {command}")
            raise
    if backends:
        workflow, preset = settings.get("workflow", "envaudit"), preset_of(settings.get("preset"))
        write_benchmarks(
            [(row.slug, of_row(row, run.meta, workflow, preset)) for row in run.rows], settings, run.folder
        )
    return conclude(run, settings)


def conclude(run: Run, settings: dict[str, Any]) -> int:
    show((run.folder / RESULTS).read_bytes().strip() if settings.get("json") else summarise(run))
    return exit_status(bool(run.failing), run.obstacles, settings)


def list_command(parameters: dict[str, Any]) -> None:
    settings = settings_of(parameters)
    options = Options.from_json({**settings, "kwargs": []})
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
