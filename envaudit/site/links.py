"""Links from the site to the commits and releases of a repository on the web."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from envaudit.history.results import Release
from envaudit.stacks.spec import shipped_families

_ADDRESS = re.compile(r"https://[\w.:/~%-]+")


def repository_of(meta: Mapping[str, Any]) -> tuple[str, str]:
    """From the meta of a history, or of a comparison's side: its page, and what a tag has before a version."""
    address, prefix = meta.get("repository"), meta.get("tag_prefix", "")
    if address is None and meta.get("lead") and (family := shipped_families().get(meta["name"])):
        address, prefix = family.repository, family.tag_prefix
    return (address, quote(prefix)) if isinstance(address, str) and _ADDRESS.fullmatch(address) else ("", "")


def commit_link(meta: Mapping[str, Any], commit: str) -> str:
    """Empty where no page is known."""
    address, _ = repository_of(meta)
    return address and f"{address}/commit/{quote(commit)}"


def release_link(meta: Mapping[str, Any], release: Release) -> str:
    return commit_link(meta, release.commit or repository_of(meta)[1] + release.name)
