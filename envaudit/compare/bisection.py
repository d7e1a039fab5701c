"""Runs a bisection from start to finish, and words its result."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.compare import report
from envaudit.compare.culprits import Candidates, Culprit, Symptom, Tester, Trial, among_commits, symptom_of
from envaudit.compare.options import CompareOptions
from envaudit.compare.packages import Packages
from envaudit.compare.pairing import pair_targets
from envaudit.compare.results import Comparison, Pairing, comparison_meta
from envaudit.compare.runner import compare_pairs, open_sides
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.text import counted, one_line
from envaudit.runs.claim import claim
from envaudit.runs.folder import BISECTION_FILES, JUNIT, MARKDOWN
from envaudit.runs.plan import Listing
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.stacks.spec import StackSpec

SCHEMA = 1
BISECTION = "bisection.json"


@dataclass(frozen=True)
class Bisection:
    ends: Comparison
    symptom: Symptom | None
    culprit: Culprit | None = None
    trials: tuple[Trial, ...] = ()
    evidence: Pairing | None = None
    """The two stacks on either side of the culprit, compared with each other."""

    @property
    def fails(self) -> bool:
        return self.culprit is not None and self.culprit.is_found

    @property
    def obstacles(self) -> list[str]:
        if self.culprit is None:
            return self.ends.obstacles
        return [] if self.culprit.is_found else [f"could not name what did it: {self.culprit.detail}"]

    def to_text(self) -> str:
        data = {
            "schema": SCHEMA,
            "meta": self.ends.meta,
            "symptom": self.symptom and (self.symptom.cost or self.symptom.behaviour.verdict),
            "culprit": self.culprit,
            "trials": self.trials,
            "ends": self.ends.rows[0],
            "evidence": self.evidence,
        }
        return json.dumps(to_json(data), indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def bisect(options: CompareOptions, old: StackSpec, new: StackSpec, out: Path | None, progress: Progress) -> Bisection:
    options = replace(options, fresh=True)  # its ends are held against new trials
    if options.runtime == "auto":
        options = replace(options, runtime="venv")
        progress.say("Runtime: venv, as each candidate would need an image of its own")
    with claim(out, BISECTION_FILES) as held, Session(options, progress.say) as session:
        sides = open_sides(session, [old, new])
        if (count := len(pair_targets(session, *sides))) != 1:
            raise UsageError(f"bisect takes one environment, with one set of arguments; this is {count}")
        held.remove(BISECTION, JUNIT, MARKDOWN)  # an earlier run's must not pass for those of an unfinished one
        held.keep_log(session.log, anew=True)
        # A fault in behaviour comes before any cost, so costs are measured only where there is none.
        ends = _compared(session, sides, held.folder, costs=False)
        if options.measures_costs and not (ends.rows[0].behaviour.unsteady or ends.failing):
            ends = _compared(session, sides, held.folder, costs=True)
        result = _searched(session, sides, ends, progress)
        held.write(BISECTION, result.to_text())
        return result


def _compared(session: Session[CompareOptions], sides: list[Listing], folder: Path | None, costs: bool) -> Comparison:
    options = replace(session.options, phases=("perf",) if costs else ("replay",))
    meta = comparison_meta(options, *(side.describe() for side in sides))
    return compare_pairs(session, options, pair_targets(session, *sides), Comparison(folder, meta, ()), Progress())


def _searched(
    session: Session[CompareOptions], sides: list[Listing], ends: Comparison, progress: Progress
) -> Bisection:
    symptom = symptom_of(ends.rows[0])
    if symptom is None:
        return Bisection(ends, None)
    candidates = Candidates(session, sides[0])
    tester = Tester(candidates, ends.rows[0], symptom, progress)
    old, new = (side.stack.spec for side in sides)
    if old.revision and new.revision:
        culprit = among_commits(tester, old.revision, new.revision)
    else:
        culprit = Packages(*sides).search(tester)
    if not culprit.is_found:
        return Bisection(ends, symptom, culprit, tuple(tester.trials))
    around = [candidates.listings.get(name, side) for name, side in zip(culprit.stacks, sides, strict=True)]
    evidence = (ends if around == sides else _compared(session, around, None, symptom.cost is not None)).rows[0]
    is_confirmed = symptom.is_like(evidence.costs[symptom.cost]) if symptom.cost else symptom_of(evidence) is not None
    if not is_confirmed:
        culprit = Culprit(f"the search led to {culprit.detail}, which by itself does not show it.")
    return Bisection(ends, symptom, culprit, tuple(tester.trials), evidence)


def summarise_bisection(result: Bisection) -> str:
    culprit, row = result.culprit, result.ends.rows[0]
    if culprit is None:
        return f"{report.summarise_comparison(result.ends)}\n\nNo difference was found, so there is nothing to bisect."
    blocks = ["\n".join(report.sides(result.ends)), "\n  ".join(["  ".join(report.headline(row)), *report.lines(row)])]
    if skipped := [one_line(f"{trial.name}: {trial.detail}", 240) for trial in result.trials if trial.shows is None]:
        blocks.append("\n  ".join(["Skipped:", *skipped]))
    heading = "Culprit" if culprit.is_found else "No culprit"
    lines = [f"{'Undecided' if culprit.range else heading}: {culprit.detail}"]
    if culprit.last_without and culprit.package:
        lines.append(f"{culprit.package} {culprit.last_without} does not show it")
    if result.evidence is not None:
        lines += report.lines(result.evidence)
    tried = f"{counted(len(result.trials), 'stack')} tried\nResults: {result.ends.folder}"
    return "\n\n".join([*blocks, "\n  ".join(lines), tried])
