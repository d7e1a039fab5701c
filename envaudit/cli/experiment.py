"""The `instrument` and `experiment` commands."""

from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.cli.output import Bar, say, show, show_json
from envaudit.cli.request import Request
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.text import counted, slug
from envaudit.experiment.instrument import instrument, load_patch, preview, require_outside, revision_of
from envaudit.experiment.options import Terms, load_spec
from envaudit.experiment.report import summarise_experiment
from envaudit.experiment.results import EVIDENCE, EXPERIMENT_FILES, EXPERIMENTS, find_evidence
from envaudit.experiment.runner import run_experiment
from envaudit.runs.claim import Claim, claim
from envaudit.runs.settings import Settings
from envaudit.stacks.cache import content_key


def instrument_command(request: Request, repo: str, patch: str) -> int:
    edits = load_patch(Path(patch).expanduser())
    revision = revision_of(Path(repo).expanduser(), request.own.rev)
    if request.own.dry_run:
        mark, diff = preview(revision, edits)
        if request.own.json:
            show_json({**to_json(mark), "diff": diff.decode(errors="replace")})
        else:
            show(diff.removesuffix(b"\n"))
        return 0
    if (tree := request.out) is None:
        raise UsageError("give --out DIR for the worktree, or --dry-run to see the diff")
    require_outside(revision, tree)
    mark, _ = instrument(revision, edits, tree)
    words = f"Patched {counted(len(mark.files), 'file')} in {tree}\n"
    words += f"Commit: {mark.commit}\nDiff: sha256 {mark.diff_sha256}"
    request.report({**to_json(mark), "path": str(tree)}, words)
    return 0


def run_command(request: Request, spec: str) -> int:
    wanted = load_spec(Path(spec).expanduser())
    shared = Settings.from_json(request.values)
    name = slug(wanted.name) if wanted.name.isascii() else f"{slug(wanted.name)}-{content_key(wanted.name)[:6]}"
    with claim(request.out or EXPERIMENTS / name, EXPERIMENT_FILES) as held:
        with closing(Bar()) as bar:
            run_experiment(wanted, shared, held.folder, bar)
        return _report([held.folder / EVIDENCE], held.folder, {}, held, request)


def report_command(request: Request, places: list[str]) -> int:
    asked = {name: request.given[name] for name in vars(Terms()) if name in request.given}
    files, home = find_evidence([Path(place).expanduser() for place in places])
    with claim(request.out or home, EXPERIMENT_FILES) as held:
        return _report(files, home, asked, held, request)


def _report(files: list[Path], home: Path | None, asked: dict[str, Any], held: Claim, request: Request) -> int:
    from envaudit.site.building import write_experiment

    experiment, page = write_experiment(files, home, asked, held, say)
    words = f"{summarise_experiment(experiment)}\nResults: {held.folder}"
    request.report(experiment.to_text(), f"{words}\nPage: {page}" if page else words)
    return request.exit_status(experiment.fails, experiment.obstacles)
