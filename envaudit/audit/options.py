"""What an audit is asked to do."""

from dataclasses import dataclass

from envaudit.audit.waivers import Waiver
from envaudit.core.errors import UsageError
from envaudit.runs.declaring import option
from envaudit.runs.settings import PHASES, Settings

__all__ = ["PHASES", "Options"]

_NEEDS = {
    "replay": ("gen",),
    "aliasing": ("gen",),
    "notes": ("gen",),
    **dict.fromkeys(("reuse", "siblings"), ("gen", "replay")),
}


def _waiver(table: object) -> dict[str, str]:
    if not isinstance(table, dict):
        raise UsageError("each waiver must be a table with a target and a reason, under [[waivers]]")
    Waiver.of(table)
    return table


@dataclass(frozen=True)
class Options(Settings):
    waivers: tuple[dict[str, str], ...] = option((), "", "", flags=(), read=_waiver)

    def __post_init__(self) -> None:
        super().__post_init__()
        for table in self.waivers:
            Waiver.of(table)

    @property
    def planned_phases(self) -> tuple[str, ...]:
        """The phases asked for, with those that they need."""
        needed = {"probe", *self.phases, *(need for phase in self.phases for need in _NEEDS.get(phase, ()))}
        return tuple(phase for phase in PHASES if phase in needed)
