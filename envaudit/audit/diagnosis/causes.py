"""Names the cause of a divergence: pins every source of chance, varies one at a time, and sees which matters."""

import io
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from envaudit.audit.cases import Case, difference_finding
from envaudit.audit.in_stack.chance import REPLY, KeptFiles, Variation
from envaudit.audit.in_stack.diagnosis import VariationsJob
from envaudit.audit.rows import Finding, Verdict
from envaudit.core import frames
from envaudit.core.accesses import TEMPORARY
from envaudit.core.causes import GLOBAL_GENERATORS, Cause
from envaudit.core.jobs import Reply
from envaudit.core.text import clean, one_line
from envaudit.core.threads import together
from envaudit.runs.plan import cold
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import Difference, keys_of
from envaudit.trajectory.play import Played, Rollout, Side
from envaudit.worker.jobs.play import PlayJob

_MARGIN_STEPS, _LEAST_MARGIN = 100, 10
"""Other values may show later than the first ones did, so the experiments play on."""
_STEPS_WITH_FILES = 300
_FURTHER_KEYS = (2, 3, 4, 5, 6)
_MOST_PLACES, _GROUPS = 3, 6
_REPEATS = 5
"""How often each of two settings must give its own result. A coin passes that once in 512 times."""
_REPEATS_OF_HEAPS = 3
"""The same for seven settings, which a coin of any bias passes less often."""


Experiments = dict[Hashable, list[Side]]
"""Those that one target has been through. Several of its fields often need just the same ones."""


def with_cause(runner: PlayRunner[Settings], case: Case, made: Experiments) -> Case:
    *history, play = case.plays
    play = play.cut((case.finding.step or 0) + 1 + _MARGIN_STEPS)
    finder = CauseFinder(runner, replace(case, plays=(*history, play)), made)
    cause, places = finder.diagnose()
    if cause is Cause.UNKNOWN and 4 * play.steps < case.plays[-1].steps:
        cause, places = (finder := CauseFinder(runner, case, made)).diagnose()  # a rare event needs the whole play
    return replace(case.with_finding(cause=cause, places=places), kept_files=finder.kept_files)


def case_of_files(runner: PlayRunner[Settings], known: Side) -> Case | None:
    """If the play goes otherwise once it has left its files."""
    play, hash_seeds = known.play.bare.cut(_STEPS_WITH_FILES), (known.rollout.hash_seed,)
    finder = CauseFinder(runner, Case(Finding(Verdict.DIVERGED, "", "machine"), (play,), hash_seeds))
    if (difference := finder.effect_of_files()) is None:
        return None
    sides = ("in a first play", "once that has left its files")
    finding = difference_finding(Verdict.DIVERGED, "machine", play.seed, difference, sides)
    finding = replace(finding, cause=Cause.FILES, places=finder.named_files)
    return Case(finding, (play,), hash_seeds, difference.gap, remainder=runner.remainder, kept_files=finder.kept_files)


class CauseFinder:
    def __init__(self, runner: PlayRunner[Settings], case: Case, made: Experiments | None = None) -> None:
        self._made: Experiments = {} if made is None else made
        self._asked: Counter[Hashable] = Counter()
        self._runner = replace(runner, subject=replace(cold(runner.subject), closes=False))
        self._plays, self._hash_seeds = case.plays, case.hash_seeds
        self._step, self._field = case.finding.step or 0, case.finding.field or ""
        self._patience_seconds = runner.session.options.timeout
        self._control = Variation(pins_threads=False)
        self._files = runner.session.files_left(runner.subject)

    @property
    def kept_files(self) -> KeptFiles | None:
        return self._control.files

    @property
    def named_files(self) -> tuple[str, ...]:
        names = (path if path.startswith((TEMPORARY, "~/", "./")) else clean(path) for path in self._files)
        return tuple(map(one_line, names)) if len(self._files) <= _MOST_PLACES else ()

    def effect_of_files(self) -> Difference | None:
        self._unpinned()
        if self.kept_files is None:
            return None
        variation = replace(self._control, source=Cause.FILES)
        difference = (self._effects([variation]) or {}).get(variation)
        return difference if difference and self._is_confirmed(variation, difference.step) else None

    def callers(self, source: Cause) -> tuple[str, ...]:
        """The lines whose draws from a global generator matter, where the environment has seeded that itself."""
        sites = self._first().rollout.facts.sites.get(source.value, [])
        return self._places(replace(self._control, source=source, varies_seeded=True), sites)

    def _first(self) -> Side:
        """The first control. A call that takes far longer than all of it is known to hang."""
        unpinned = self._unpinned()
        if not _ran(unpinned):
            return unpinned
        self._patience_seconds = min(self._patience_seconds, 10 + 10 * unpinned.rollout.seconds)
        pinned = self._run([replace(self._control, pins_threads=True)])[0]
        if not _ran(pinned):  # it may wait for a thread in a way that the pin cannot serve
            return unpinned
        self._control = replace(self._control, pins_threads=True)
        return pinned

    def _unpinned(self) -> Side:
        """With its threads left alone. It may need the files that it writes to be there, or in their own place."""
        paths = tuple(path for path in self._files if not path.startswith(TEMPORARY))
        for files in (KeptFiles(paths, True), KeptFiles(paths, False)) if self._files else ():
            side = self._run([replace(self._control, files=files)])[0]
            if side.trajectory.complete:
                self._control = replace(self._control, files=files)
                return side
        return self._run([self._control])[0]

    def diagnose(self) -> tuple[Cause, tuple[str, ...]]:
        first = self._first()
        if not _ran(first):
            return Cause.UNKNOWN, ()
        second = self._run([self._control], self._hash_seeds[1], copy=1)[0]
        apart = self._runner.part(first, second)
        explains_all = apart is not None and self._distance(apart) <= (False, self._step)
        sites = {**first.rollout.facts.sites, **({Cause.FILES.value: []} if self.kept_files else {})}
        touched = [source for source in Cause if source.value in sites]
        if apart is None:  # a library can draw from these without the calls that are watched
            touched += [source for source in GLOBAL_GENERATORS if source not in touched]
        found = self._vary([Cause.ADDRESS_ORDER, *([] if explains_all else touched)], retry=apart is None)
        if found is not None and found.source is not None:
            return found.source, self._places(found, sites.get(found.source.value, []))
        cause = self._between_interpreters(first, second) if found and apart else Cause.UNKNOWN
        return (Cause.ADDRESS_ORDER if cause is Cause.UNKNOWN and self._follows_the_heap() else cause), ()

    def _follows_the_heap(self) -> bool:
        """A small set has few orders, and each job has other addresses, so any two heaps may agree by chance. Here many
        are held against each other in one job, where each must keep to its own result."""
        heaps = [replace(self._control, source=Cause.ADDRESS_ORDER, key=key) for key in (1, *_FURTHER_KEYS)]
        count = len(heaps) + 1
        sides = self._run([self._control, *heaps] * _REPEATS_OF_HEAPS)
        is_steady = all(map(_ran, sides)) and all(
            self._agree(sides[start::count], self._step) for start in range(count)
        )
        return is_steady and not self._agree(sides, self._step)

    def _distance(self, difference: Difference) -> tuple[bool, int]:
        """Of two sources that matter, the finding's is the one that shows in its field, and first."""
        return keys_of(difference.gap.field)[:1] != keys_of(self._field)[:1], difference.step

    def _vary(self, sources: list[Cause], retry: bool) -> Variation | None:
        """The variation that matters; the control if none does; None if the control does not repeat."""
        for keys in ((1,), _FURTHER_KEYS) if retry else ((1,),):
            variations = [replace(self._control, source=source, key=key) for source in sources for key in keys]
            if (effects := self._effects(variations)) is None:
                return None
            if effects:
                variation, effect = min(effects.items(), key=lambda effect: self._distance(effect[1]))
                return variation if self._is_confirmed(variation, effect.step) else None
        return self._control

    def _is_confirmed(self, variation: Variation, step: int) -> bool:
        """A coin that cannot be pinned lets two controls agree half of the time, and any variation differ."""
        sides = self._run([self._control, variation] * _REPEATS)
        controls, varied = sides[::2], sides[1::2]
        if variation.source is Cause.THREADS and variation.key > 1:  # the system schedules these as it likes
            return self._agree(controls, step) and not self._agree(sides, step + _LEAST_MARGIN)
        return self._agree(controls, step) and self._agree(varied, step) and not self._agree(sides, step)

    def _agree(self, sides: Sequence[Side], step: int) -> bool:
        """As far as this step."""
        differences = (self._runner.part(sides[0], side) for side in sides[1:])
        return all(difference is None or difference.step > step for difference in differences)

    def _effects(self, variations: list[Variation]) -> dict[Variation, Difference] | None:
        control, *varied, twin = self._run([self._control, *variations, self._control])
        if not (_ran(control) and _ran(twin)):
            return None
        # Something that cannot be pinned may show later in the play. What comes before it still counts.
        noise = self._runner.part(control, twin)
        if noise is not None and noise.step <= self._step:
            return None
        effects = {}
        for variation, side in zip(variations, varied, strict=True):
            difference = self._runner.part(control, side)
            if difference is not None and (noise is None or difference.step <= self._step):
                effects[variation] = difference
        return effects

    def _places(self, variation: Variation, sites: list[str]) -> tuple[str, ...]:
        """The lines whose own values matter: an environment may also read the clock only to log it."""
        if variation.source is Cause.FILES:
            return self.named_files
        if variation.source is Cause.THREADS or not sites:
            return tuple(sites[-_MOST_PLACES:])
        groups = [tuple(sites[start::_GROUPS]) for start in range(min(_GROUPS, len(sites)))]
        for keys in ((variation.key,), _FURTHER_KEYS):  # one line's other values may happen to change nothing
            variations = [replace(variation, sites=group, key=key) for group in groups for key in keys]
            if effects := self._effects(variations) or {}:
                break
        nearest = min(map(self._distance, effects.values()), default=None)
        closest = [varied for varied, difference in effects.items() if self._distance(difference) == nearest]
        guilty = {site for varied in closest for site in varied.sites or ()}
        chosen = [site for site in sites if site in guilty]
        if len(sites) <= _GROUPS or len(chosen) == len(sites):
            return tuple(chosen) if len(chosen) <= _MOST_PLACES else ()
        return self._places(variation, chosen)

    def _between_interpreters(self, first: Side, second: Side) -> Cause:
        """All else is pinned and forks agree, so two interpreters differ by their hash seed or by their addresses."""
        others = [(first, copy) for copy in range(2, 2 * _REPEATS, 2)]
        others += [(second, copy) for copy in range(3, 2 * _REPEATS, 2)]
        runs = together([partial(self._run, [self._control], known.rollout.hash_seed, copy) for known, copy in others])
        if not all(_ran(side) for (side,) in runs):
            return Cause.UNKNOWN
        odd = [other for other, (side,) in zip(others, runs, strict=True) if self._runner.part(other[0], side)]
        if not odd and len(set(self._hash_seeds)) > 1:
            return Cause.HASH_ORDER
        # Two interpreters with one hash seed differ. It is their addresses only if each keeps to its own result.
        known, copy = odd[0] if odd else (first, 1)
        ours = self._run([self._control] * _REPEATS, known.rollout.hash_seed, int(known is second))
        theirs = self._run([self._control] * _REPEATS, known.rollout.hash_seed, copy)
        apart = self._runner.part(ours[0], theirs[0])
        is_steady = apart is not None and self._agree(ours, apart.step) and self._agree(theirs, apart.step)
        return Cause.ADDRESS_ORDER if is_steady else Cause.UNKNOWN

    def _run(self, variations: list[Variation], hash_seed: int | None = None, copy: int = 0) -> list[Side]:
        """One that is asked for again is made again: only another finder's can stand for it."""
        hash_seed = self._hash_seeds[0] if hash_seed is None else hash_seed
        experiment = (self._plays, tuple(variations), hash_seed, copy)
        self._asked[experiment] += 1
        key = (experiment, self._asked[experiment])
        sides = self._made.get(key) or self._experiment(variations, hash_seed, copy)
        if all(side.rollout.facts.is_by_value for side in sides):  # or it would matter which fields are looked into
            self._made[key] = sides
        return sides

    def _experiment(self, variations: list[Variation], hash_seed: int, copy: int) -> list[Side]:
        runner = self._runner.varied(copy=copy).within(self._patience_seconds + 5)
        job = VariationsJob(PlayJob(runner.terms), tuple(variations), self._patience_seconds)
        journal = runner.run(job, "cause", hash_seed, self._plays).journal
        messages = (io.BytesIO(payload).read for _, payload in frames.unpack(journal, only=(REPLY,)))
        replies = [job.plays.read(Reply.from_message(*frames.read_message(read))) for read in messages]
        replies += [Reply(Played())] * (len(variations) - len(replies))
        return [Rollout.of(hash_seed, self._plays, reply).last for reply in replies]


def _ran(side: Side) -> bool:
    """Stored actions need not fit a game with pinned values, so an error in the play is a result too."""
    return side.trajectory.complete or (side.raised is not None and bool(side.trajectory.outcomes))
