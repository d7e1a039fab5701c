"""Writes the config that stock asv commands need, for a family or for an author's own repository."""

import json
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.files import write_atomically
from envaudit.core.text import slug
from envaudit.history.asv.catalogue import MODULE, benchmarks_source
from envaudit.history.asv.repository import BRANCH
from envaudit.running.listing import list_targets
from envaudit.running.plan import Plan, require_found
from envaudit.running.session import Session
from envaudit.running.settings import Settings
from envaudit.stacks.git import Revision, find_revision
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import parse_stack

CONFIG = "asv.conf.json"
PROJECTS = Path("results", "asv")
RELEASES_DVCS = "envaudit-releases"
ENTRY_OPTIONS = (
    *("targets", "imports", "path", "kwargs", "policy", "ignore", "tolerance", "runtime", "base", "timeout"),
    *("train", "seeds", "total_steps", "record"),
)
"""Those that the key `envaudit` of an asv config may hold."""


def write_config(
    folder: Path, name: str, options: dict[str, Any], project: Revision | None, branches: Sequence[str] = ("HEAD",)
) -> Path:
    """With no `project` it is a family's. What asv makes goes under `results/asv/` of the current folder."""
    home = Path(os.path.relpath(PROJECTS / slug(name), folder))
    if project is None:
        source = {"repo": str(home / "repository"), "dvcs": RELEASES_DVCS, "branches": [BRANCH]}
    else:
        repository, prefix = os.path.relpath(project.repository, folder.resolve()), project.prefix
        source = {"repo": repository, "repo_subdir": "" if prefix == "." else prefix, "branches": list(branches)}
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
        **{f"{key}_dir": str(home / key) for key in ("env", "results", "html")},
        "envaudit": {key: options[key] for key in ENTRY_OPTIONS if options.get(key)},
    }
    write_atomically(folder / CONFIG, json.dumps(config, indent=2) + "\n")
    write_atomically(benchmarks / f"{MODULE}.py", benchmarks_source())
    if not (benchmarks / "__init__.py").exists():
        write_atomically(benchmarks / "__init__.py", "")
    return folder / CONFIG


def configure_repository(options: dict[str, Any], say: Say) -> Path:
    """For the repository that the current folder is in. Globs are written out, as asv needs a fixed list."""
    revision, settings = find_revision("HEAD", Path.cwd()), Settings.from_json(options)
    if not settings.targets:
        raise UsageError("name the environments, as in `envaudit asv-config my_pkg:make_env`")
    if existing := next((name for name in (CONFIG, f"{CONFIG}c") if os.path.lexists(name)), None):
        raise UsageError(f"{existing} is there already; move it away, or edit its key `envaudit`")
    with closing(Session(settings, say)) as session:
        listing = list_targets(session, session.open(parse_stack("git:HEAD")), settings.targets)
        require_found(Plan([listing]), list(settings.targets))
    targets = list(dict.fromkeys(target.id for name in settings.targets for target in listing.found[name]))
    return write_config(Path(), revision.repository.name, {**options, "targets": targets}, revision)
