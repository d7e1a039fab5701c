"""Turns a project folder into a wheel, without writing into the folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.stacks.cache import cached_folder, content_key
from envaudit.stacks.installer import BASE_PYTHON, uv

MAX_BYTES = 2 << 30
NEVER_SOURCE = ("__pycache__", "node_modules", ".git", ".hg", ".tox", ".nox")


def project_requirement(folder: Path, extras: str) -> str:
    wheel = project_wheel(folder)
    return f"{wheel.name.partition('-')[0]}{extras} @ {wheel.as_uri()}" if extras else wheel.as_uri()


def project_wheel(folder: Path) -> Path:
    """The wheel's path holds a digest of the sources, so an edit gives a new lock and a new stack."""
    files = source_files(folder)
    if sum((folder / file).stat().st_size for file in files) > MAX_BYTES:
        raise UsageError(f"{folder} holds over {MAX_BYTES >> 30} GB that git does not ignore; give a wheel as --stack")
    key = content_key(BASE_PYTHON, *(content_key(os.fsencode(file), (folder / file).read_bytes()) for file in files))

    def build(output: Path) -> None:
        with tempfile.TemporaryDirectory(dir=output) as temporary:
            copy = Path(temporary, folder.name)
            for file in files:
                (copy / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(folder / file, copy / file)
            if (folder / ".git").exists():
                (copy / ".git").symlink_to(folder / ".git")  # for versions that come from tags
            # --no-sources leaves pyproject.toml to the backend. uv itself refuses some that pip takes.
            options = ("--wheel", "--no-sources", "--python", BASE_PYTHON, "-o", str(output))
            uv("build", *options, copy, doing=f"building {folder.name}")

    return next(cached_folder("wheels", key, build).glob("*.whl"))


def source_files(folder: Path) -> list[str]:
    files = _git_files(folder) or walked_files(folder)
    runs = tuple(str(Path(file).parent) + os.sep for file in files if Path(file).name == "run-log.txt")
    return sorted(file for file in files if (folder / file).is_file() and not file.startswith(runs))


def _git_files(folder: Path) -> list[str]:
    command = ["git", "-C", str(folder), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, capture_output=True).stdout if shutil.which("git") else b""
    files = []
    for name in filter(None, map(os.fsdecode, listed.split(b"\0"))):
        if (folder / name).is_dir():  # a submodule or a link
            files += [os.path.join(name, inner) for inner in walked_files(folder / name)]
        elif not set(Path(name).parts) & set(NEVER_SOURCE):
            files.append(name)
    return files


def walked_files(folder: Path) -> list[str]:
    files = []
    for parent, folders, names in os.walk(folder):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in NEVER_SOURCE and not name.endswith(".egg-info")]
        files += [os.path.relpath(os.path.join(parent, name), folder) for name in names if name != ".git"]
    return files
