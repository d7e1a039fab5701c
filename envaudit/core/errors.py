"""Our own failures. An environment's failure is a finding, never one of these."""


class EnvauditError(Exception):
    """We could not judge. The message says why, and what to do next."""


class UsageError(EnvauditError):
    """An option, a target or a file of the user's cannot be used."""


class StackError(EnvauditError):
    """A stack cannot be built or started."""


class StoreError(EnvauditError):
    """A run folder cannot be read or written."""
