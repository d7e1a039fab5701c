"""Notices that our own interpreter holds an older install of the `src` folder that the user is editing."""

import json
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.core.sources import file_digests, hold_other_code
from envaudit.stacks.imports import module_files, reached_files
from envaudit.stacks.runtime import Workspace


def require_current_install(workspace: Workspace, modules: Sequence[str]) -> None:
    """A package at the top of the working directory is imported from there, but one below `src` is not."""
    source = workspace.folder / "src"
    if not source.is_dir() or source in workspace.paths:
        return
    folders = [*workspace.paths, workspace.folder, source]
    start = [*workspace.files, *(file for module in modules for file in module_files(module, folders))]
    files = [file for file in reached_files(start, folders, lambda _: True) if file.is_relative_to(source)]
    names = {file.relative_to(source).parts[0] for file in files}
    names -= {file.relative_to(source).parts[0] for file in workspace.files if file.is_relative_to(source)}
    for distribution in metadata.distributions() if names else ():
        if json.loads(distribution.read_text("direct_url.json") or "{}").get("url") != workspace.folder.as_uri():
            continue
        for name in sorted(names):
            installed = Path(str(distribution.locate_file(name)))
            if installed.exists() and hold_other_code(file_digests(source / name), file_digests(installed)):
                raise UsageError(
                    f"src/{name} has changed since it was installed, so the edit would not be judged. "
                    "Install it again, or give --path src or --stack ."
                )
