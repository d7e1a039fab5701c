"""What an environment says of itself, and what its own library's checker says of it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class UpstreamCheck:
    """What the upstream checker said: pass, warnings, fail or timeout; `skipped` where it did not run."""

    status: str = "skipped"
    detail: str = ""
    warnings: int = 0


@dataclass(frozen=True)
class Description:
    api: str = ""
    observation_space: str = ""
    action_space: str = ""
    max_episode_steps: int | None = None
    agents: int | None = None
    package: str = ""
    package_version: str = ""
    licence: str = ""
    licence_sha256: str = ""
    autoreset_mode: str | None = None
    """Of a vector environment."""
    nondeterministic: bool = False
    """It is registered as such."""
