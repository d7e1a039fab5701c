"""Has uv resolve requirements or a project into the lines of a lock, and list a package's releases.

uv does all the asking, so the user's settings and passwords for an index hold.
"""

import os
import re
import tomllib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

from envaudit.core.errors import StackError
from envaudit.stacks import installer
from envaudit.stacks.cache import content_key, scratch_folder
from envaudit.stacks.installer import Origin, address_of, pip
from envaudit.stacks.project import PYPROJECT, Project, project_wheel
from envaudit.stacks.textfile import read_text

_LOCAL = re.compile(r"(?:-e )?(?:[\w.-]+ @ )?(?:file://)?(?P<path>[./][^;]*?)\s*(?:;.*)?")
_COMPILING = ("compile", *installer.RESOLVING, "--emit-index-annotation")
_PLAIN_FORM = ("--no-generate-hashes", "--no-universal", "--strip-extras")
"""The form of uv's answer, which a project's settings could change."""
MOST_RELEASES = 1000


def resolved(
    requirements: Sequence[str], name: str, target: Sequence[str], folder: Path, file: Path | None = None
) -> list[str]:
    """Relative paths start from `folder`."""
    text = _with_included(file, []) if file else "\n".join(requirements)
    variables = installer.WITHOUT_DEFAULT_INDEX if installer.names_index(text) else {}
    arguments = [*_COMPILING, *target, *([str(file)] if file else [])]
    answer = pip(*arguments, lines=requirements, variables=variables, folder=folder, doing=f"resolving {name}")
    lines = _lines(answer, requirements, [], folder, file.parent if file else folder)
    if re.search(r"^\s*--no-index\b", text, re.MULTILINE):  # uv does not pass it on
        lines.insert(0, "--no-index")
    return lines


def resolved_project(
    project: Project, extras: str, kept: Sequence[str], preferred: Sequence[str], name: str, target: Sequence[str]
) -> list[str]:
    """Its dependencies, under its own settings and sources. `kept` are further lines, and `preferred` versions."""
    requirements = ["numpy", *kept]
    options = [*target, *_PLAIN_FORM]
    if "project" not in project.tables and project.members:
        requirements += [f"-e {member.as_uri()}" for member in project.members]
    else:
        is_static = "project" in project.tables or not (project.folder / "setup.py").is_file()
        options.append(PYPROJECT if is_static else "setup.py")
        options += [f"--extra={extra}" for extra in re.findall(r"[\w.-]+", extras)]
    variables = {}
    if any(index.get("default") for index in project.indexes()):
        variables.update(installer.WITHOUT_DEFAULT_INDEX)
    # These come before the public index, where a stranger may own the name of a private package.
    for index in project.indexes_of_other_tools():
        variable, separator = ("UV_FIND_LINKS", ",") if index["format"] == "flat" else ("UV_INDEX", " ")
        known = variables.get(variable) or os.environ.get(variable)
        variables[variable] = separator.join(filter(None, [known, index["url"]]))
    with scratch_folder() as scratch:
        # uv prefers the versions that its output file holds.
        (scratch / "lock.txt").write_text("\n".join(preferred))
        arguments = (*_COMPILING, *options, "--output-file", str(scratch / "lock.txt"))
        doing = f"resolving {name}"
        pip(*arguments, lines=requirements, doing=doing, variables=variables, folder=project.folder, reads_project=True)
        answer = (scratch / "lock.txt").read_text()
    lines = _lines(answer, requirements, [project], project.folder, project.root.folder)
    if project.root.settings.get("no-index"):
        lines.insert(0, "--no-index")
    return lines


def local_path(line: str, folder: Path) -> Path | None:
    match = _LOCAL.fullmatch(line)
    return folder / unquote(match["path"]) if match else None


def local_line(path: Path) -> str:
    """Local code can change under the same path, so its content becomes part of the lock."""
    if path.is_dir():
        return project_wheel(path).as_uri()
    return f"{path.as_uri()}  # {content_key(path.read_bytes())}"


def _with_included(file: Path, seen: list[Path]) -> str:
    seen.append(file.resolve())
    text = read_text(file)
    for name in re.findall(r"^\s*(?:-r|--requirement)[\s=]*(\S+)", text, re.MULTILINE):
        if (file.parent / name).is_file() and (file.parent / name).resolve() not in seen:
            text += "\n" + _with_included(file.parent / name, seen)
    return text


def _lines(answer: str, asked: Sequence[str], projects: list[Project], folder: Path, links_start: Path) -> list[str]:
    entries = re.findall(r"^(\S.*)(?:\n +# from (\S+))?", answer, re.MULTILINE)
    paths = {line: path for line, _ in entries if (path := local_path(line, folder))}
    projects = [*projects, *(Project(path.resolve()) for path in paths.values() if path.is_dir())]
    options = [_option(line, projects, links_start) for line, _ in entries if line.startswith("--")]
    searched = {address_of(option.partition(" ")[2]) for option in options}
    known = installer.origins_of(asked)
    lines = [option for option in options if option != f"--index-url {installer.public_index()}"]
    for line, index in entries:
        if line in paths:
            if not paths[line].is_dir() or Project(paths[line]).is_package:
                lines.append(local_line(paths[line]))
        elif not line.startswith("--"):
            origin = known.get(installer.name_of(line)) or _declared(index, projects)
            if index and origin is None and address_of(index) not in searched:
                origin = Origin(installer.INDEX, (index,))
            lines.append(f"{line}{origin if index and origin else ''}")
    return lines


def _declared(index: str, projects: list[Project]) -> Origin | None:
    return next(filter(None, (project.origin_at(index) for project in projects)), None) if index else None


def _option(line: str, projects: list[Project], start: Path) -> str:
    """With an absolute address, and its login.

    A folder of wheels is named from the requirements file's place, or else from the working directory.
    """
    option, _, place = line.partition(" ")
    if "://" not in place:
        place = (start / place if (start / place).exists() else Path(place)).resolve().as_uri()
    origin = _declared(place, projects)
    return f"{option} {origin.urls[0] if origin else place}"


def releases_between(
    package: str, low: str, high: str | None = None, sources: Sequence[str] = (), origin: Origin | None = None
) -> list[str]:
    """Strictly between, oldest first, without yanked ones and pre-releases. `sources` are a lock's option lines.

    `>1.0` would pass over 1.0.post1.
    """
    found: list[str] = []
    while len(found) < MOST_RELEASES:
        below = found[-1] if found else high
        wanted = "\n".join(
            [*sources, f"{package}>={low},!={low}" + (f",<{below}" if below else "") + str(origin or "")]
        )
        try:
            named = re.search(r"==(\S+)", _compile(wanted, "--prerelease", "disallow"))
        except StackError as error:
            # A release whose metadata cannot be built is still one, and the error names it.
            named = re.search(rf"Failed to (?:download and )?build `{re.escape(package)}==([^`]+)`", str(error))
            if named is None and "No solution found" not in str(error):
                raise
        if named is None or named[1] in found:
            break
        found.append(named[1])
    return found[::-1]


def release_time(package: str, version: str) -> datetime:
    try:
        (entry,) = tomllib.loads(_compile(f"{package}=={version}", "--format", "pylock.toml"))["packages"]
    except StackError as error:
        raise StackError(f"{package} {version} cannot be had from the index: {error}") from error
    files = [*entry.get("wheels", ()), entry.get("sdist", {})]
    times: list[datetime] = [file["upload-time"] for file in files if "upload-time" in file]
    if not times:
        raise StackError(f'the index gives no date for {package} {version}; give "{package}=={version}" as the stack')
    return min(times)


def _compile(wanted: str, *options: str) -> str:
    return pip("compile", "--no-deps", *installer.QUIET, *options, lines=wanted.splitlines(), doing="asking the index")
