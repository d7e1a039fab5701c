"""Writes the config that stock asv commands need, for a family or for an author's own repository."""

import json
import os
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.text import slug
from envaudit.history.asv.catalogue import MODULE, benchmarks_source
from envaudit.history.asv.repository import BRANCH
from envaudit.stacks.git import find_revision
from envaudit.store.files import write_atomically

CONFIG = "asv.conf.json"
PROJECTS = Path("results", "asv")
RELEASES_DVCS = "envaudit-releases"
ENTRY_OPTIONS = ("targets", "imports", "path", "kwargs", "policy", "ignore", "tolerance", "runtime", "base", "timeout")
"""Those that the key `envaudit` of an asv config may hold."""


def write_config(folder: Path, name: str, options: dict[str, Any], repository: Path | None, prefix: str = "") -> Path:
    """With no `repository` it is a family's. What asv makes goes under `results/asv/` of the current folder."""
    home = Path(os.path.relpath(PROJECTS / slug(name), folder))
    if repository is None:
        source = {"repo": str(home / "repository"), "dvcs": RELEASES_DVCS, "branches": [BRANCH]}
    else:
        source = {"repo": os.path.relpath(repository, folder.resolve()), "repo_subdir": prefix, "branches": ["HEAD"]}
    config = {
        "version": 1,
        "project": slug(name),
        **source,
        "plugins": [".envaudit.asv_plugin"],  # asv passes over a name without the dot, and says nothing
        "environment_type": "envaudit",
        "benchmark_dir": "benchmarks",
        **{f"{key}_dir": str(home / key) for key in ("env", "results", "html")},
        "envaudit": {key: options[key] for key in ENTRY_OPTIONS if options.get(key)},
    }
    write_atomically(folder / CONFIG, json.dumps(config, indent=2) + "\n")
    write_atomically(folder / "benchmarks" / f"{MODULE}.py", benchmarks_source())
    if not (folder / "benchmarks" / "__init__.py").exists():
        write_atomically(folder / "benchmarks" / "__init__.py", "")
    return folder / CONFIG


def configure_repository(options: dict[str, Any]) -> Path:
    """For the repository that the current folder is in."""
    revision = find_revision("HEAD", Path.cwd())
    if not options.get("targets"):
        raise UsageError("name the environments, as in `envaudit asv-config my_pkg:make_env`")
    if existing := next((name for name in (CONFIG, f"{CONFIG}c") if os.path.lexists(name)), None):
        raise UsageError(f"{existing} is there already; move it away, or edit its key `envaudit`")
    prefix = "" if revision.prefix == "." else revision.prefix
    return write_config(Path(), revision.repository.name, options, revision.repository, prefix)
