"""The `audit` and `list` commands."""

import ctypes
import shlex
from contextlib import closing, suppress
from pathlib import Path

from envaudit.audit.options import Options
from envaudit.audit.report import describe_speed, summarise, title
from envaudit.audit.report_files import ReportFiles
from envaudit.audit.results import Run, stored_options
from envaudit.audit.rows import Row
from envaudit.audit.runner import run_audit
from envaudit.cli.output import Bar, say, show, show_json
from envaudit.cli.request import CHOOSE_STACKS, CHOOSE_TARGETS, Request, not_replaced, over
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.secrets import variable_of
from envaudit.core.text import texts_in
from envaudit.isaac import backends_of, benchmarks_of_audit, preset_of, write_benchmarks
from envaudit.runs.claim import claim
from envaudit.runs.folder import AUDIT_FILES, JOURNAL, REQUEST, RESULTS, RUNS, latest_run_folder
from envaudit.runs.plan import make_plan
from envaudit.runs.scrubbing import holds_only_secrets, restored, storable
from envaudit.runs.session import Session

_M_ARENA_MAX = -8


class ProgressListener(Bar, ReportFiles):
    folder: Path | None = None

    def advance(self, row: Row) -> None:
        is_timing = self._stage == "perf"
        self.tick(title(row), describe_speed(row) if is_timing else row.verdict.value, row.fails and not is_timing)

    def saved(self, run: Run) -> None:
        self.folder = run.folder
        super().saved(run)


def audit_command(request: Request) -> int:
    # glibc gives each thread a heap of its own, and each would stay as large as the largest rollout it has read.
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    backends_of(request.own.backend)  # a wrong name is refused before the work
    if request.own.resume:
        request = _resumed(request)
    options = Options.from_json(request.values)
    own = request.own
    with claim(request.out, AUDIT_FILES, (RESULTS, REQUEST, JOURNAL) if own.resume else ()) as held:
        with closing(ProgressListener()) as listener:
            try:
                run = run_audit(options, held.folder, own.resume, listener)
            except BaseException:
                if listener.folder is not None:
                    command = f"envaudit audit --resume --out {shlex.quote(str(listener.folder))}"
                    listener.say(f"Stopped. The finished rows are saved; to go on: {command}")
                    if any(map(variable_of, texts_in(storable(to_json(options))))):
                        listener.say("Secrets are not stored, so add the --kwargs or --stack that held them.")
                raise
        if own.backend:
            benchmarks = benchmarks_of_audit(run, request.values.get("workflow", "envaudit"), preset_of(own.preset))
            write_benchmarks(benchmarks, backends_of(own.backend), run.folder, request.tell)
        return conclude(run, request)


def _resumed(request: Request) -> Request:
    """The flags over the stored options, over those of the config file."""
    given = dict(request.given)
    out = request.out
    named = given.get("targets", [])
    if out is None and len(named) == 1 and Path(named[0], REQUEST).is_file():  # --resume DIR
        out = Path(given.pop("targets")[0])
    out = out or latest_run_folder()
    if out is not None and (out / REQUEST).is_file():
        if "kwargs" in given and all(map(holds_only_secrets, given["kwargs"])):
            del given["kwargs"]
        storable(request.values)  # the config file's stack may hold a secret that the stored one lacks
        stored = restored(not_replaced(stored_options(out), given))
        return Request(given, {**over({**request.values, **stored}, given), "out": str(out)})
    if out is None or (out / RESULTS).exists() or not (CHOOSE_TARGETS | CHOOSE_STACKS) & set(request.values):
        raise UsageError(f"there is no run to resume in {out or RUNS}")
    say(f"There is no run in {out} yet; starting one")
    return Request(given, {**request.values, "resume": False})


def conclude(run: Run, request: Request) -> int:
    if request.own.json:
        show_json((run.folder / RESULTS).read_text(encoding="utf-8"))
    else:
        show(summarise(run))
    return request.exit_status(bool(run.failing), run.obstacles)


def list_command(request: Request) -> int:
    with Session(Options.from_json(request.values), say) as session:
        plan = make_plan(session)
    targets = [(subject.target, subject.stack.spec) for subject in plan.subjects]
    rows = [{"id": target.id, "stack": spec.name, "group": target.group} for target, spec in targets]
    width = max(len(row["id"]) for row in rows)
    lines = [f"{row['id']:{width}}  {row['stack']}  {row['group']}" for row in rows]
    request.report({"schema": 1, "environments": rows}, "\n".join(lines))
    return request.exit_status(False, plan.problems)
