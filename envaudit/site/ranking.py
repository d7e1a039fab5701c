"""The changes of cost in all comparisons, largest first, and those of one comparison by their cause."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from envaudit.compare.blaming import symptoms_of
from envaudit.compare.report import cause_of, describe_blame
from envaudit.compare.results import BEHAVIOUR, Cost, Pairing
from envaudit.site.sources import ComparisonSource


@dataclass(frozen=True)
class CostChange:
    compared: ComparisonSource
    row: Pairing
    name: str
    others: int = 0
    """Further environments in which that cost moved the same way, in the same step and by the same cause."""

    @property
    def cost(self) -> Cost:
        return self.row.costs[self.name]


def ranked(comparisons: Sequence[ComparisonSource], are_worse: bool) -> list[CostChange]:
    """One cause often reaches many environments, and then stands once, with the one that it changed most."""
    groups: dict[tuple[int, str, str], list[CostChange]] = defaultdict(list)
    for number, compared in enumerate(comparisons):
        for row in (row for row in compared.comparison.rows if not row.is_port):
            for name, cost in row.costs.items():
                if cost.verdict.is_change and ((cost.ratio or 1) > 1) == are_worse:
                    groups[number, name, cause_of(row, name)].append(CostChange(compared, row, name))
    firsts = ((max(group, key=_size), len(group) - 1) for group in groups.values())
    found = [CostChange(first.compared, first.row, first.name, others) for first, others in firsts]
    return sorted(found, key=_size, reverse=True)


def _size(change: CostChange) -> float:
    return abs(math.log(change.cost.ratio or 1))


def cause_words(compared: ComparisonSource, row: Pairing, key: str) -> str:
    """Also where none had to be sought, or none was."""
    meta = compared.comparison.meta
    if cause := cause_of(row, key):
        return cause
    if row.is_port:
        return "it is a port"
    if meta["packages"].keys() - {"python"}:
        return "not sought"
    if "commit" in meta["new"]:
        subject = meta["new"].get("subject") or (compared.step[1].subject if compared.step else "")
        return f"the project's code ({subject})" if subject else "the project's code"
    return "no package differs"


def by_cause(compared: ComparisonSource) -> dict[str, list[tuple[Pairing, str]]]:
    """The rows, each with what changed in it. The cause of most changes of behaviour comes first."""
    groups: dict[str, list[tuple[Pairing, str]]] = defaultdict(list)
    for row in compared.comparison.news:
        for key in symptoms_of(row):
            blames = (row.causes or {}).get(key, ())
            causes = [describe_blame(blame, with_release=False) for blame in blames]
            for cause in causes or [cause_words(compared, row, key)]:
                groups[cause].append((row, key))
    order = sorted(groups, key=lambda cause: (-sum(key == BEHAVIOUR for _, key in groups[cause]), -len(groups[cause])))
    return {cause: groups[cause] for cause in order}
