"""What an audit is asked to do."""

from dataclasses import dataclass

from envaudit.audit.checks import PHASES, with_needs
from envaudit.audit.waivers import Waiver
from envaudit.core.errors import UsageError, require_one_of
from envaudit.runs.settings import Settings, lower_case_words, option


def _waiver(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise UsageError("each waiver must be a table with a target and a reason, under [[waivers]]")
    Waiver.of(table)
    return table


@dataclass(frozen=True)
class PhaseOptions(Settings):
    """Those of the commands that take `--phases`."""

    phases: tuple[str, ...] = option(PHASES, "A,B", f"Of {', '.join(PHASES)}. Default: all.", read=lower_case_words)

    def __post_init__(self) -> None:
        for phase in self.phases:
            require_one_of("phase", phase, ("list", *PHASES))
        if not set(self.phases) & set(PHASES):
            raise UsageError(f"--phases names no phase to run; the phases are {', '.join(PHASES)}")
        super().__post_init__()


@dataclass(frozen=True)
class Options(PhaseOptions):
    waivers: tuple[dict[str, str], ...] = option((), "", "", flags=(), read=_waiver)

    def __post_init__(self) -> None:
        super().__post_init__()
        for table in self.waivers:
            Waiver.of(table)

    @property
    def read_waivers(self) -> list[Waiver]:
        return list(map(Waiver.of, self.waivers))

    @property
    def planned_phases(self) -> tuple[str, ...]:
        """The phases asked for, with those that they need."""
        return with_needs(self.phases)
