"""The search among the packages in which two stacks differ, and then among the releases of one."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envaudit.compare.culprits import Culprit, Range, Tester, narrow
from envaudit.core.errors import StackError
from envaudit.core.text import clean
from envaudit.core.threads import side_by_side
from envaudit.runs.plan import Listing
from envaudit.stacks.installer import FILES, Origin, origins_of, split_origin
from envaudit.stacks.locks import lock_of
from envaudit.stacks.resolving import releases_between
from envaudit.stacks.runtime import Workspace
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.uv import uv

T = TypeVar("T")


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

    def having(self, name: str, line: str | None, origin: Origin | None) -> "_Lock":
        lines = {package: text for package, text in {**self.lines, name: line}.items() if text}
        origins = {package: place for package, place in {**self.origins, name: origin}.items() if place}
        return replace(self, lines=lines, origins=origins)

    def spec(self, title: str) -> StackSpec:
        lines = [f"{text}{self.origins.get(package) or ''}" for package, text in self.lines.items()]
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
    beside: tuple[str, ...] = ()
    """Further packages that it takes from the other side."""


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
        found: Swap | Culprit = self.guilty(tester, self.differing, lambda package: None)
        return self.among_releases(tester, found) if isinstance(found, Swap) else found

    def guilty(self, tester: Tester, suspects: Sequence[str], split: Callable[[str], T | None]) -> Swap | Culprit | T:
        """The first swap that makes the difference; or else why there is none.

        A package that cannot go into OLD may hide behind another's change, which stays when it is taken out of NEW.
        `split` gets such a package, and may end the search with an answer of its own.
        """
        answers: dict[Swap, bool | None] = {}
        for swap in self._order(tester, suspects, answers):
            if swap not in answers:
                answers[swap] = self.shows(tester, swap)
                if answers[swap] is swap.is_into_old:
                    return swap
                may_hide = answers[swap] and answers[Swap(swap.package, True)] is None
                if may_hide and (answer := split(swap.package)) is not None:
                    return answer
        judged = {swap.package for swap, shows in answers.items() if shows is not None}
        skipped = [name for name in suspects if name not in judged]
        python = " Python differs too: {} and {}.".format(*self._pythons) if len(set(self._pythons)) > 1 else ""
        if skipped:
            return Culprit(
                f"{', '.join(skipped)} could not be judged alone, and no other single package does it.{python}"
            )
        return Culprit(
            ("no single package does it." if self.differing else "the stacks have the same packages.") + python
        )

    def _order(self, tester: Tester, suspects: Sequence[str], answers: Mapping[Swap, bool | None]) -> Iterator[Swap]:
        """All that can be learnt of a likely package comes before the next is tried, as each trial takes an install."""
        for name in suspects:
            yield (into := Swap(name, True))
            if answers[into] is not None:
                continue
            yield (back := Swap(name, False))  # OLD's other packages may hold it back, and NEW's not
            if answers[back] is not None or self._installs(tester, into):
                continue
            pairs = (Swap(name, True, (other,)) for other in suspects if other != name)
            if pair := next((pair for pair in pairs if self._installs(tester, pair)), None):
                yield (control := Swap(pair.beside[0], True))
                if answers[control] is False:
                    yield pair
        yield from (Swap(name, False) for name in suspects)

    def also_guilty(self, tester: Tester, suspects: Sequence[str]) -> dict[Swap, bool | None]:
        """Whether each changes the behaviour by itself. Mostly none does, which one trial of them all shows."""
        cleared = {trial.name for trial in tester.trials if trial.shows is False}
        suspects = [name for name in suspects if self._swapped(Swap(name, True)).name not in cleared]
        swaps = [Swap(name, True) for name in suspects]
        if len(swaps) > 1 and self.shows(tester, Swap(suspects[-1], True, tuple(suspects[:-1]))) is False:
            return {}
        shown = side_by_side([partial(self.shows, tester, swap) for swap in swaps], 2)
        return dict(zip(swaps, shown, strict=True))

    def taken_back(self, tester: Tester, package: str) -> StackSpec | None:
        """NEW with OLD's copy of the package, if that can be installed."""
        swap = Swap(package, False)
        return self._swapped(swap) if self._installs(tester, swap) else None

    def shows(self, tester: Tester, swap: Swap) -> bool | None:
        return tester.shows(self._swapped(swap), self._sides(swap)[0].workspace)

    def _installs(self, tester: Tester, swap: Swap) -> bool:
        return tester.installs(self._swapped(swap), self._sides(swap)[0].workspace)

    def _sides(self, swap: Swap) -> tuple[_Lock, _Lock]:
        """The one that takes, and the one that gives."""
        return (self._old, self._new) if swap.is_into_old else (self._new, self._old)

    def _swapped(self, swap: Swap, release: str | None = None) -> StackSpec:
        """With `release`, its package has that version in place of the other side's."""
        lock, other = self._sides(swap)
        words = []
        for name in (*swap.beside, swap.package):
            is_between = release and name == swap.package
            line = f"{name}=={release}" if is_between else other.lines.get(name)
            lock = lock.having(name, line, other.origins.get(name))
            words.append(
                f"without {name}" if not line else f"with the other {name}" if "://" in line else f"with {line}"
            )
        return lock.spec(f"{'OLD' if swap.is_into_old else 'NEW'} {', '.join(words)}")

    def among_releases(self, tester: Tester, swap: Swap, is_all: bool = False) -> Culprit:
        """With `is_all`, the swap turns one side into the other."""
        name, swapped = swap.package, "" if is_all else self._swapped(swap).name
        control = self._swapped(Swap(swap.beside[0], swap.is_into_old)).name if swap.beside else ""
        ends = (control, swapped) if swap.is_into_old else (swapped, control)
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
        specs, workspace = [self._swapped(swap, version) for version in versions], self._sides(swap)[0].workspace
        good, bad = narrow(len(versions), lambda index: tester.shows(specs[index], workspace))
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
