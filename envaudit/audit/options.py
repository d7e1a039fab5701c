"""What an audit is asked to do."""

from dataclasses import dataclass, field
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.core.jobs import Limits
from envaudit.core.text import suggestion

PHASES = ("probe", "check", "gen", "replay", "perf")
SUITES = ("all", "standard")
RUNTIMES = ("auto", "docker", "venv")
MAX_TIMEOUT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Options:
    """The fields are named as in a config file."""

    targets: tuple[str, ...] = ()
    stack: tuple[str, ...] = ()
    venvs: str | None = None
    runtime: str = "auto"
    base: str | None = None
    imports: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    kwargs: tuple[dict[str, Any], ...] = field(default_factory=tuple)
    """Each target is audited once with each of these."""
    suite: str = "all"
    limit: int = 0
    phases: tuple[str, ...] = PHASES
    timeout: float = Limits().timeout_seconds
    memory_mb: int = Limits().memory_mb
    workers: int | None = None

    def __post_init__(self) -> None:
        for phase in self.phases:
            _require_one_of("phase", phase, ("list", *PHASES))
        _require_one_of("suite", self.suite, SUITES)
        _require_one_of("runtime", self.runtime, RUNTIMES)
        for holds, problem in (
            (set(self.phases) & set(PHASES), f"--phases names no phase to run; the phases are {', '.join(PHASES)}"),
            (0 < self.timeout <= MAX_TIMEOUT_SECONDS, f"--timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS}"),
            (self.memory_mb >= 64, "--memory-mb must be at least 64"),
            (self.limit >= 0, "--limit cannot be negative"),
            (self.workers is None or 1 <= self.workers <= 512, "--workers must be from 1 to 512"),
            (not (self.venvs and self.stack), "give --venvs or --stack, not both"),
            (not (self.targets and self.suite != "all"), "give targets or --suite, not both"),
            (all(target.strip() for target in self.targets), "a target is empty"),
        ):
            if not holds:
                raise UsageError(problem)

    @property
    def limits(self) -> Limits:
        return Limits(self.timeout, self.memory_mb)

    @property
    def planned_phases(self) -> tuple[str, ...]:
        """The phases asked for, with those that they need."""
        needed = {"probe", *self.phases, *(["gen"] if "replay" in self.phases else [])}
        return tuple(phase for phase in PHASES if phase in needed)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Options":
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in data.items()}
        return cls(**values)


def _require_one_of(what: str, value: str, known: tuple[str, ...]) -> None:
    if value not in known:
        raise UsageError(f"there is no {what} {value!r}; choose from {', '.join(known)}.{suggestion(value, known)}")
