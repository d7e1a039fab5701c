"""Our own failures. An environment's failure is a finding, never one of these."""

from collections.abc import Collection

from envaudit.core.text import suggestion


class EnvauditError(Exception):
    """We could not judge. The message says why, and what to do next."""


class UsageError(EnvauditError):
    """An option, a target or a file of the user's cannot be used."""


class StackError(EnvauditError):
    """A stack cannot be built or started."""


class StoreError(EnvauditError):
    """A run folder cannot be read or written."""


class DataError(EnvauditError, ValueError):
    """A data set, or a part of one, cannot be read."""


def require_one_of(what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise UsageError(f"there is no {what} {value!r}; choose from {', '.join(known)}.{suggestion(value, known)}")


def require_all(*rules: tuple[object, str]) -> None:
    """Each rule is a condition, with what the user is told if it does not hold."""
    for holds, problem in rules:
        if not holds:
            raise UsageError(problem)
