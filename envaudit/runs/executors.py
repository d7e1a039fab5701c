"""Chooses where a run's tasks are done."""

import importlib.util
from typing import Any, TypeVar

from envaudit.core.errors import UsageError
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.stacks.runtime import Say

_Options = TypeVar("_Options", bound=Settings)


def open_session(options: _Options, say: Say, starts_ahead: bool = False) -> Session[_Options]:
    if options.executor == "local":
        return Session(options, say, starts_ahead)
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--executor ray needs Ray. From envaudit's checkout: pip install '.[ray]'")
    from envaudit.runs.cluster.session import ClusterSession

    return ClusterSession(options, say)


def machines_of(session: Session[Settings]) -> dict[str, Any]:
    """For the `meta` of a result."""
    return {"machine": session.machines[min(session.machines)], "machines": dict(session.machines)}
