"""What stock asv commands need: a config, for a family or an author's own repository, and a family's repository."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.files import editing, reading, write_atomically, writing
from envaudit.core.secrets import concealed, without_credentials
from envaudit.core.text import slug
from envaudit.history.asv_benchmarks import MODULE, RETURN_ENTRY, benchmarks_source
from envaudit.history.lines import family_release, oldest_first
from envaudit.history.results import Release
from envaudit.runs.claim import claim
from envaudit.runs.folder import Kind
from envaudit.runs.plan import Plan, list_targets, require_found
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.stacks.git import Revision, find_revision, git, web_address
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import DEFINITION, LOCK, Family, parse_stack
from envaudit.stacks.textfile import read_text

CONFIG = "asv.conf.json"
BENCHMARKS = "results/benchmarks.json"
PROJECTS = Path("results", "asv")
RELEASES_DVCS = "envaudit-releases"
ENTRY_OPTIONS = (
    *(
        "targets",
        "imports",
        "path",
        "kwargs",
        "policy",
        "reset_options",
        "seed_with",
        "actions",
        "ignore",
        "tolerance",
        "runtime",
        "base",
    ),
    *("timeout", "train", "seeds", "total_steps", "record"),
)
"""Those that the key `envaudit` of an asv config may hold."""
BRANCH = "releases"
_MARK = "envaudit-releases"


def _exported_files(folder: Path) -> Iterator[str]:
    """Those of an export that no ledger vouches for. asv's own results have a machine with more facts."""
    if _holds(folder / CONFIG, b'"environment_type": "envaudit"', b'"results_dir": "results"'):
        yield CONFIG
    for file in folder.glob(f"*benchmarks/{MODULE}.py"):
        if _holds(file, benchmarks_source().encode()):
            yield str(file.relative_to(folder))
    if _holds(folder / BENCHMARKS, f'"{MODULE}.'.encode()):
        yield BENCHMARKS
    for file in folder.glob("results/*/machine.json"):
        if _holds(file, f'{{"version":1,"machine":"{file.parent.name}"}}'.encode()):
            yield from (str(path.relative_to(folder)) for path in (file, *file.parent.glob("*-envaudit-*.json")))


def _holds(file: Path, *parts: bytes) -> bool:
    with reading(file):
        return file.is_file() and all(part in file.read_bytes() for part in parts)


EXPORT_FILES = Kind("history", (), _exported_files)


def write_config(
    folder: Path, name: str, options: dict[str, Any], project: Revision | None, branches: Sequence[str] = ("HEAD",)
) -> Path:
    """Into a folder of ours. With no `project` it is a family's."""
    files = _config_files(folder, name, options, project, branches)
    with claim(folder, EXPORT_FILES) as held:
        held.require(*files)
        for file, text in files.items():
            held.write(file, text)
    return folder / CONFIG


def _config_files(
    folder: Path, name: str, options: dict[str, Any], project: Revision | None, branches: Sequence[str]
) -> dict[str, str]:
    """What asv makes goes under `results/asv/` of the current folder."""
    home = Path(os.path.relpath(PROJECTS / slug(name), folder))
    if project is None:
        source = {"repo": str(home / "repository"), "dvcs": RELEASES_DVCS, "branches": [BRANCH]}
    else:
        repository, prefix = os.path.relpath(project.repository, folder.resolve()), project.prefix
        source = {"repo": repository, "repo_subdir": "" if prefix == "." else prefix, "branches": list(branches)}
        if address := web_address(project.repository):
            source.update(project_url=address, show_commit_url=f"{address}/commit/")
    # asv imports every file of that folder, so an author's own is not ours to use.
    is_taken = any(file.stem not in (MODULE, "__init__") for file in (folder / "benchmarks").rglob("*.py"))
    benchmarks = folder / ("envaudit_benchmarks" if is_taken else "benchmarks")
    config = {
        "version": 1,
        "project": slug(name),
        **source,
        "plugins": [".envaudit.asv_plugin"],  # asv passes over a name without the dot, and says nothing
        "environment_type": "envaudit",
        "benchmark_dir": benchmarks.name,
        "regressions_first_commits": {RETURN_ENTRY.full_name: None},  # which keeps it off that page
        **{f"{key}_dir": str(home / key) for key in ("env", "results", "html")},
        "envaudit": concealed({key: options[key] for key in ENTRY_OPTIONS if options.get(key)}),
    }
    files = {f"{benchmarks.name}/{MODULE}.py": benchmarks_source(), CONFIG: json.dumps(config, indent=2) + "\n"}
    if not os.path.lexists(benchmarks / "__init__.py"):
        files[f"{benchmarks.name}/__init__.py"] = ""
    return files


def configure_repository(options: dict[str, Any], say: Say) -> Path:
    """For the repository that the current folder is in. Globs are written out, as asv needs a fixed list."""
    revision, settings = find_revision("HEAD", Path.cwd()), Settings.from_json(options)
    if not settings.targets:
        raise UsageError("name the environments, as in `envaudit asv-config my_pkg:make_env`")
    _require_no_config()
    with Session(settings, say) as session:
        listing = list_targets(session, session.open(parse_stack("git:HEAD")), settings.targets)
        require_found(Plan([listing]), list(settings.targets))
    targets = list(dict.fromkeys(target.id for name in settings.targets for target in listing.found[name]))
    with editing(Path(CONFIG)):  # these files become the user's, so none is ever replaced
        _require_no_config()
        files = _config_files(Path(), revision.repository.name, {**options, "targets": targets}, revision, ["HEAD"])
        for name in filter(os.path.lexists, list(files)):
            if not Path(name).is_file() or read_text(Path(name)) != files.pop(name):
                raise UsageError(f"{name} is not as envaudit writes it, so it is left alone; move it")
        for name, text in files.items():
            write_atomically(Path(name), text)
    return Path(CONFIG)


def _require_no_config() -> None:
    if existing := next((name for name in (CONFIG, f"{CONFIG}c") if os.path.lexists(name)), None):
        raise UsageError(f"{existing} is there already; move it away, or edit its key `envaudit`")


def write_repository(folder: Path, name: str, family: Family | None, more: Sequence[Release] = ()) -> dict[str, str]:
    """asv can walk only commits, so each release gets one that holds the family's folder. Returns them by version.

    Names and dates are fixed, so the same releases give the same hashes anywhere.
    """
    locked = [family_release(family, version) for version in family.locked_releases()] if family else []
    releases = [release for release in oldest_first([*locked, *more]) if release.lock]
    definition = without_credentials(read_text(family.folder / DEFINITION)) if family else 'requirements = ["numpy"]\n'
    stream = b"".join(_commit(slug(name), release, definition) for release in releases)
    mark = folder / _MARK
    with writing(folder):
        last = mark.read_bytes() if mark.is_file() else b""
        # A family of the user's is known only to the command that names it, so what that wrote stays.
        is_kept = family is None and all(f"refs/tags/{release.name}\n".encode() in last for release in releases)
        if not last or not (is_kept or last == stream):
            folder.mkdir(parents=True, exist_ok=True)
            if not mark.is_file() and any(folder.iterdir()):
                raise UsageError(f"{folder} was not written by envaudit, so it is left alone; move it")
            mark.write_bytes(b"")
            git(folder, "init", "--quiet", "--bare", "--template=", f"--initial-branch={BRANCH}")
            ours = re.findall(rb"^reset (refs/tags/.+)$", last, re.MULTILINE)
            git(folder, "update-ref", "--stdin", stdin=b"".join(b"delete %s\n" % tag for tag in ours))
            git(folder, "fast-import", "--quiet", "--force", stdin=stream)
            mark.write_bytes(stream)
    tags = git(folder, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/tags")
    return dict(line.split() for line in tags.splitlines())


def seconds_of(release: Release) -> int:
    return int(datetime.fromisoformat(release.date or "2000-01-01").replace(tzinfo=UTC).timestamp())


def _commit(name: str, release: Release, definition: str) -> bytes:
    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    files = "".join(
        f"M 644 inline {name}/{file}\n{data(text)}" for file, text in ((DEFINITION, definition), (LOCK, release.lock))
    )
    head = f"commit refs/heads/{BRANCH}\nmark :1\ncommitter envaudit <> {seconds_of(release)} +0000\n"
    return f"{head}{data(f'{name} {release.name}')}{files}reset refs/tags/{release.name}\nfrom :1\n\n".encode()
