"""What a comparison is asked to do."""

from dataclasses import dataclass

from envaudit.audit.options import PhaseOptions
from envaudit.core.errors import UsageError
from envaudit.runs.declaring import option


@dataclass(frozen=True)
class CompareOptions(PhaseOptions):
    least_effect: float = option(5.0, "PERCENT", "A cost that changes by less is the same.")
    no_causes: bool = option(False, "", "Do not seek the package that made each change.")
    accepted: str = option("envaudit.accepted.toml", "FILE", "The changes that are meant. See `accept`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.least_effect <= 1000:
            raise UsageError("--least-effect is in percent, and must be above 0 and at most 1000")

    @property
    def measures_costs(self) -> bool:
        return "perf" in self.phases
