"""What is installed in this stack."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import re
from dataclasses import replace
from importlib import metadata

from envaudit.core.target import Description, Target

_LICENCE_FILE = re.compile(r"[^/,]+\.dist-info/((?:[^,]*/)?(?:LICEN[SC]E|COPYING)[^/,]*),", re.IGNORECASE)


def versions() -> dict[str, str]:
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        about = distribution.metadata
        if about and "Name" in about:
            found.setdefault(re.sub(r"[-_.]+", "-", about["Name"]).lower(), about["Version"] or "")
    return dict(sorted(found.items()))


def describe(module: str, known: Description) -> Description:
    """Adds the package that provides a top-level module, with its version and licence. Local code has none."""
    distribution = _provider(module)
    if distribution is None:
        return known
    about = distribution.metadata
    known = replace(known, package=about["Name"].replace("_", "-").lower(), package_version=about["Version"] or "")
    # The shortest path is the package's own licence; longer ones belong to what it bundles.
    files = sorted((match[1] for match in map(_LICENCE_FILE.match, _files(distribution)) if match), key=len)
    for name in files:
        with contextlib.suppress(UnicodeDecodeError):
            text = distribution.read_text(name) or ""
            title = next((line.strip() for line in text.splitlines() if line.strip()), "empty LICENSE file")
            return replace(known, licence=title[:200], licence_sha256=hashlib.sha256(text.encode()).hexdigest())
    return replace(known, licence="no LICENSE file in installed package")


def is_local_code(target: Target) -> bool:
    """Whether some of its code lies outside the installed packages, so that a script needs its folder."""
    if target.folder is not None:
        return True
    for name in (target.module, *target.imports):
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name.partition(".")[0])
            if spec is not None and not re.search(r"/(site|dist)-packages/", spec.origin or ""):
                return True
    return False


def _files(distribution: metadata.Distribution) -> list[str]:
    return (distribution.read_text("RECORD") or "").splitlines()


def _provider(module: str) -> metadata.Distribution | None:
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.distribution(module)
    for distribution in metadata.distributions():
        if module in (distribution.read_text("top_level.txt") or "").split():
            return distribution
        if any(line.startswith((f"{module}/", f"{module}.py,")) for line in _files(distribution)):
            return distribution
    return None
