"""The files of a site, and how to tell them from the user's where no ledger lists them."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from posixpath import normpath

from envaudit.core.files import reading
from envaudit.runs.folder.kinds import Kind

MARK = ".envaudit-site"
_FOOTER = "<footer>Built by envaudit "
_LINK = re.compile(r'<(?:a|img|link|script|video) [^<>]*?(?:href|src)="([^"#]+)')
_ASSET = re.compile(r"site\.(css|js)|plots/\d+\.svg|videos/\d+\.mp4")
_ASV_FRONT = re.compile(r"asv/[^/]+/index\.html")
_ASV_FILE = re.compile(
    r"graphs/.+\.json|(index|info|regressions)\.json|regressions\.xml|(index|error)\.html|swallow\.(ico|png)"
    r"|(asv|regressions|summarylist)\.css"
    r"|(asv|asv_ui|graphdisplay|jquery\.flot\.axislabels|regressions|summarygrid|summarylist)\.js"
)


def _linked_files(site: Path) -> Iterator[str]:
    """The pages that we built and that the front page leads to, with their plots, videos and asv's pages."""
    if not (site / MARK).is_file():
        return
    yield MARK
    waiting, seen = ["index.html"], set()
    while waiting:
        name = waiting.pop()
        if name in seen or name.startswith(("/", "..")) or not (site / name).is_file():
            continue
        seen.add(name)
        if _ASSET.fullmatch(name):
            yield name
        elif _ASV_FRONT.fullmatch(name):
            folder = (site / name).parent
            for file in folder.rglob("*"):
                if _ASV_FILE.fullmatch(file.relative_to(folder).as_posix()):
                    yield file.relative_to(site).as_posix()
        elif name.endswith(".html"):
            with reading(site / name):
                page = (site / name).read_text("utf-8", "replace")
            if _FOOTER in page:
                yield name
                waiting += [normpath(PurePosixPath(name).parent / link) for link in _LINK.findall(page)]


SITE_FILES = Kind("site", recognise=_linked_files)
