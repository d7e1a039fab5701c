"""Asks the user's index about a package's releases. uv does the asking, so all its settings and passwords hold."""

import re
import tomllib
from collections.abc import Sequence
from datetime import datetime

from envaudit.core.errors import StackError
from envaudit.stacks.installer import BASE_PYTHON, pip
from envaudit.stacks.origins import Origin

MOST_RELEASES = 1000


def releases_between(
    package: str, low: str, high: str | None = None, sources: Sequence[str] = (), origin: Origin | None = None
) -> list[str]:
    """Strictly between, oldest first, without yanked ones and pre-releases. `sources` are a lock's option lines."""
    found: list[str] = []
    while len(found) < MOST_RELEASES:
        below = found[-1] if found else high
        wanted = "\n".join([*sources, f"{package}>{low}" + (f",<{below}" if below else "") + str(origin or "")])
        try:
            version = _newest(wanted)
        except StackError as error:
            # A release whose metadata cannot be built is still one, and the error names it.
            named = re.search(rf"Failed to (?:download and )?build `{re.escape(package)}==([^`]+)`", str(error))
            if named is None and "No solution found" not in str(error):
                raise
            version = named and named[1]
        if not version or version in found:
            break
        found.append(version)
    return found[::-1]


def _newest(wanted: str) -> str | None:
    match = re.search(r"==(\S+)", _compile(wanted, "--prerelease", "disallow"))
    return match and match[1]


def release_time(package: str, version: str) -> datetime:
    try:
        (entry,) = tomllib.loads(_compile(f"{package}=={version}", "--format", "pylock.toml"))["packages"]
    except StackError as error:
        raise StackError(f"{package} {version} cannot be had from the index: {error}") from error
    times = [
        file["upload-time"] for file in (*entry.get("wheels", ()), entry.get("sdist", {})) if "upload-time" in file
    ]
    if not times:
        raise StackError(f'the index gives no date for {package} {version}; give "{package}=={version}" as the stack')
    first: datetime = min(times)
    return first


def _compile(wanted: str, *options: str) -> str:
    fixed = ("--no-deps", "--no-header", "--no-annotate", "--python", BASE_PYTHON)
    return pip("compile", *fixed, *options, lines=wanted.splitlines(), doing="asking the index")
