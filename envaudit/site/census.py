"""The census: audits of many packages, with a bug report for each fault that a reproducer has shown."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from envaudit.audit.report import lines_of, title
from envaudit.audit.results import Run, load_run
from envaudit.audit.rows import Finding, Row, Verdict
from envaudit.core.codec import from_json
from envaudit.core.errors import StoreError
from envaudit.core.files import read_json
from envaudit.core.text import counted
from envaudit.runs.folder import CENSUS

_SCHEMA = 1
_HEADLINES = {
    Verdict.DIVERGED: "gives different results for the same seed and actions",
    Verdict.LEAKY: "depends on more than its seed and actions",
    Verdict.ALIASED: "shares an object with its caller, and changes it later",
    Verdict.CRASHED: "fails",
    Verdict.TIMEOUT: "hangs",
}


@dataclass(frozen=True)
class Entry:
    name: str
    version: str
    remark: str = ""
    problem: str | None = None
    """Why it has no audit."""


@dataclass(frozen=True)
class Package:
    entry: Entry
    run: Run | None

    @property
    def rows(self) -> list[Row]:
        return list(self.run.rows) if self.run else []

    @property
    def verdict(self) -> Verdict:
        """The worst of its environments'."""
        return min((row.verdict for row in self.rows), key=lambda verdict: verdict.rank, default=Verdict.NOT_RUN)

    def bug_report(self, row: Row, finding: Finding) -> str:
        """Plain text, to stand above the reproducer."""
        assert self.run is not None
        (stack,) = self.run.meta["stacks"]
        seeds = f" It showed on {finding.rate[0]} of {counted(finding.rate[1], 'seed')}." if finding.rate else ""
        what, *more = lines_of(replace(finding, fix=""))
        paragraphs = [
            f"{title(row)} {_HEADLINES[finding.kind]}",
            f"With {self.entry.name} {self.entry.version} on Python {stack['python']}, {what}.{seeds}",
            *(f"The {line}." for line in more),
            finding.fix and f"What should fix it: {finding.fix}",
            "The script below exits with 1 while the fault is there, and with 0 once it is fixed.",
        ]
        return "\n\n".join(filter(None, paragraphs))


@dataclass(frozen=True)
class Census:
    packages: list[Package]
    """The worst first."""

    @property
    def runs(self) -> list[Run]:
        return [package.run for package in self.packages if package.run]

    @property
    def totals(self) -> str:
        verdicts = Counter(package.verdict for package in self.packages)
        healthy, unrun = verdicts[Verdict.IDENTICAL], verdicts[Verdict.NOT_RUN]
        environments = counted(sum(len(package.rows) for package in self.packages), "environment")
        words = f"{counted(len(self.packages), 'package')} with {environments}: {healthy} passed, "
        words += f"{len(self.packages) - healthy - unrun} had a fault"
        return f"{words}, {unrun} could not be run" if unrun else words


def load_census(folder: Path) -> Census:
    packages = []
    for entry in from_json(list[Entry], read_json(folder / CENSUS, _SCHEMA)["packages"]):
        if (folder / entry.name).resolve().parent != folder.resolve():
            raise StoreError(f"{entry.name} is not the name of a package")
        packages.append(Package(entry, None if entry.problem else load_run(folder / entry.name)))
    if not any(package.run for package in packages):
        raise StoreError("no package of this census has an audit")
    return Census(sorted(packages, key=lambda package: package.verdict.rank))
