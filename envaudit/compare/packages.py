"""The search among the packages in which two stacks differ, and then among the releases of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envaudit.compare.culprits import Culprit, Range, Tester, narrow
from envaudit.core.errors import StackError
from envaudit.core.text import clean
from envaudit.runs.plan import Listing
from envaudit.stacks.installer import FILES, Origin, origins_of, split_origin
from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import releases_between
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.uv import uv


@dataclass(frozen=True)
class _Lock:
    sources: tuple[str, ...]
    """The lines that name an index or a folder of wheels."""
    lines: dict[str, str]
    """By package."""
    origins: dict[str, Origin]
    workspace: Workspace

    @classmethod
    def of(cls, listing: Listing) -> "_Lock":
        spec = listing.stack.spec
        python = spec.interpreter
        text = uv("pip", "freeze", "--python", python, doing="listing packages") if python else lock_of(spec)
        sources = tuple(line for line in text.splitlines() if line.startswith("--"))
        requirements = [split_origin(line)[0] for line in text.splitlines() if line.strip() and line not in sources]
        lines = {_name_of(line): line for line in requirements}
        # A lock for several platforms can have several lines for one package; the stack knows which it took.
        exact = {name: f"{name}=={version}" for name, version in listing.packages.items()}
        taken = {name: line if "://" in line else exact.get(name) for name, line in lines.items()}
        lines = {name: line for name, line in taken.items() if line}
        return cls(sources, lines, origins_of(text.splitlines()), listing.stack.workspace)

    def having(self, name: str, line: str | None, origin: Origin | None, title: str) -> StackSpec:
        origins = {**self.origins, name: origin}
        lines = [f"{text}{origins.get(package) or ''}" for package, text in {**self.lines, name: line}.items() if text]
        return StackSpec(title, requirements=(*self.sources, *lines))


def _name_of(line: str) -> str:
    """Local code comes as a URL, which ends in its wheel or its folder."""
    is_url = re.match(r"(-e )?\w+://", line)
    last = line.partition("  #")[0].rstrip("/").rpartition("/")[2]
    return canonicalize_name(re.split(r"-\d", last)[0] if is_url else re.split(r"[^\w.-]", line)[0])


@dataclass(frozen=True)
class Swap:
    """One side with the other side's copy of one package."""

    package: str
    is_into_old: bool

    @property
    def side(self) -> str:
        return "OLD" if self.is_into_old else "NEW"


class Packages:
    def __init__(self, old: Listing, new: Listing) -> None:
        before, after = _Lock.of(old), _Lock.of(new)
        sources = tuple(dict.fromkeys((*before.sources, *after.sources)))
        self._old, self._new = replace(before, sources=sources), replace(after, sources=sources)
        self._pythons = old.python, new.python
        self._releases: dict[str, list[str]] = {}
        names = [name for name in {**before.lines, **after.lines} if before.lines.get(name) != after.lines.get(name)]
        self.differing = sorted(names, key=lambda name: name not in before.lines or name not in after.lines)
        """Those that moved come before those that came or went."""
        self.are_all_that_differs = old.python == new.python and before.workspace == after.workspace

    def is_local(self, name: str) -> bool:
        return any("://" in lock.lines.get(name, "") for lock in (self._old, self._new))

    def search(self, tester: Tester) -> Culprit:
        if len(self.differing) == 1 and self.are_all_that_differs:
            return self.among_releases(tester, Swap(self.differing[0], True), is_all=True)
        found = self.guilty(tester, self.differing)
        return self.among_releases(tester, found) if isinstance(found, Swap) else found

    def guilty(self, tester: Tester, suspects: Sequence[str]) -> Swap | Culprit:
        """The first swap that makes the difference; or else why there is none."""
        skipped = list(suspects)
        due = [Swap(name, is_into_old) for is_into_old in (True, False) for name in suspects]
        while due:
            swap = due.pop(0)
            shows = self.shows(tester, swap)
            if shows is swap.is_into_old:
                return swap
            if shows is None and swap.is_into_old:
                # One that needs a newer neighbour can still be taken back out of NEW, before less likely ones are tried.
                due.insert(0, due.pop(due.index(Swap(swap.package, False))))
            elif shows is not None and swap.package in skipped:
                skipped.remove(swap.package)
        python = " Python differs too: {} and {}.".format(*self._pythons) if len(set(self._pythons)) > 1 else ""
        if skipped:
            return Culprit(
                f"{', '.join(skipped)} could not be judged alone, and no other single package does it.{python}"
            )
        return Culprit(
            ("no single package does it." if self.differing else "the stacks have the same packages.") + python
        )

    def shows(self, tester: Tester, swap: Swap) -> bool | None:
        return tester.shows(self._swapped(swap), self._base(swap).workspace)

    def _base(self, swap: Swap) -> _Lock:
        return self._old if swap.is_into_old else self._new

    def _swapped(self, swap: Swap) -> StackSpec:
        name, other = swap.package, self._new if swap.is_into_old else self._old
        line = other.lines.get(name)
        title = f"{swap.side} without {name}"
        if line is not None:
            title = f"{swap.side} with the other {name}" if "://" in line else f"{swap.side} with {line}"
        return self._base(swap).having(name, line, other.origins.get(name), title)

    def among_releases(self, tester: Tester, swap: Swap, is_all: bool = False) -> Culprit:
        """With `is_all`, the swap turns one side into the other."""
        name, base, swapped = swap.package, self._base(swap), "" if is_all else self._swapped(swap).name
        ends = ("", swapped) if swap.is_into_old else (swapped, "")
        lines = [lock.lines.get(name) for lock in (self._old, self._new)]
        first, last = (line.partition("==")[2] if line and "://" not in line else None for line in lines)
        if None in lines:
            return Culprit(f"{'adding' if lines[0] is None else 'removing'} {name}", name, last, stacks=ends)
        if first is None or last is None:
            return Culprit(f"the local code of {name}", name, last, stacks=ends)
        try:
            versions = self._versions(name, first, last)
        except (StackError, InvalidVersion) as error:
            words = f"{name}, at some release after {first} up to {last}: {clean(error)}"
            return Culprit(words, name, last_without=first, stacks=ends, range=Range(first, last, ()))
        lines_between = [f"{name}=={version}" for version in versions]
        origin = self._old.origins.get(name)
        specs = [base.having(name, line, origin, f"{swap.side} with {line}") for line in lines_between]
        good, bad = narrow(len(versions), lambda index: tester.shows(specs[index], base.workspace))
        stacks = (specs[good].name if good else ends[0], specs[bad].name if bad < len(specs) - 1 else ends[1])
        if untried := tuple(versions[good + 1 : bad]):
            undecided = Range(versions[good], versions[bad], (*untried, versions[bad]))
            suspects = ", ".join(undecided.candidates)
            words = f"{name}, at one of the releases after {undecided.after} up to {undecided.up_to}: {suspects}"
            return Culprit(words, name, last_without=versions[good], untried=untried, stacks=stacks, range=undecided)
        return Culprit(f"{name} {versions[bad]}", name, versions[bad], None, versions[good], stacks=stacks)

    def _versions(self, name: str, first: str, last: str) -> list[str]:
        """From OLD's to NEW's."""
        origin = self._old.origins.get(name)
        if origin != self._new.origins.get(name) or (origin is not None and origin.kind == FILES):
            raise StackError("the two locks name no one index that lists its releases")
        if name not in self._releases:
            low, high = sorted((first, last), key=Version)
            between = releases_between(name, low, high, self._old.sources, origin)
            self._releases[name] = [first, *(between if low == first else between[::-1]), last]
        return self._releases[name]
