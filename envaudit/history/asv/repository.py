"""A family's releases as a git repository, which is what asv can walk: a commit and a tag for each."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.core.files import writing
from envaudit.core.secrets import without_credentials
from envaudit.core.text import slug
from envaudit.history.lines import family_release, in_order
from envaudit.history.results import Release
from envaudit.stacks.git import git
from envaudit.stacks.spec import DEFINITION, LOCK, Family
from envaudit.stacks.textfile import read_text

BRANCH = "releases"
_MARK = "envaudit-releases"


def write_repository(folder: Path, name: str, family: Family | None, more: Sequence[Release] = ()) -> dict[str, str]:
    """Each commit holds a folder that is the family at that release. Returns the commits, by version.

    Names and dates are fixed, so the same releases give the same hashes anywhere.
    """
    locked = [family_release(family, version) for version in family.locked_releases()] if family else []
    releases = [release for release in in_order([*locked, *more]) if release.lock]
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
