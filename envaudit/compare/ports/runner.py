"""Has a port lead and its original follow, gives the verdict, and times the two."""

from dataclasses import replace
from functools import partial

from envaudit.audit.cases import CannotJudge, require_judgeable
from envaudit.compare.costs.judging import CONFIDENCE
from envaudit.compare.costs.measuring import COSTS, TIME_LOOKS, judge_pair, unmeasured
from envaudit.compare.judging import at
from envaudit.compare.options import CompareOptions
from envaudit.compare.ports.in_stack import Followed, FollowJob, LeadJob
from envaudit.compare.ports.options import PortOptions
from envaudit.compare.results import COMPARISON, Behaviour, Change, Comparison, Cost, Pairing, Spot, comparison_meta
from envaudit.compare.runner import compare_stacks, in_one_runtime
from envaudit.core.errors import UsageError
from envaudit.core.frames import pack, unpack
from envaudit.core.jobs import Failure
from envaudit.core.measurement import STEP, TIMES
from envaudit.core.text import counted, now, slug
from envaudit.core.threads import together
from envaudit.runs.claim import Claim
from envaudit.runs.costs.timing import FIRST_PARENTS, CostSampler, SampleFailed, own_workload
from envaudit.runs.folder import JUNIT, MARKDOWN
from envaudit.runs.plan import Listing, Plan, list_targets, require_found, warmed
from envaudit.runs.playing import PlayRunner
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, Subject, machines_of
from envaudit.stacks.spec import StackSpec, with_one_python
from envaudit.trajectory.likeness import Compared, Parting
from envaudit.trajectory.record import STATE

_MOST_SLIGHT = 0.02
"""Slight gaps in a larger share of the steps are a change."""
_OTHER_STARTS = (
    "the same seed starts the two differently ({gap}). If their generators differ, --copy-state names a hook that "
    "puts the original in the port's state"
)


def compare_stacks_or_port(
    options: PortOptions, old: StackSpec, new: StackSpec, held: Claim, progress: Progress
) -> Comparison:
    if options.port is None:
        return compare_stacks(CompareOptions.from_json(vars(options)), old, new, held.folder, progress)
    return _compare_port(options, old, new, held, progress)


def _compare_port(options: PortOptions, old: StackSpec, new: StackSpec, held: Claim, progress: Progress) -> Comparison:
    with Session(in_one_runtime(options, [old, new]), progress.say) as session:
        asked = zip(with_one_python([old, new]), (options.targets[0], options.port or ""), strict=True)
        (of_old, original), (of_new, port) = together([partial(_side, session, *side) for side in asked])
        original = replace(original, target=replace(original.target, kwargs=next(iter(options.kwargs), {})))
        port = replace(port, target=replace(port.target, kwargs=options.port_kwargs))
        about = {"workers": session.workers, **machines_of(session), "source": "port"}
        meta = comparison_meta(options, of_old.describe(), of_new.describe(), **about)
        meta["protocol"].update(
            port_kwargs=options.port_kwargs, copy_state=options.copy_state, copy_once=options.copy_once
        )
        meta["packages"] = {name: pair for name, pair in meta["packages"].items() if None not in pair}
        held.remove(COMPARISON, JUNIT, MARKDOWN)
        held.keep_log(session.log, anew=True)
        try:
            behaviour, members = _examined(session, original, port)
        except CannotJudge as error:
            behaviour, members = Behaviour(Change.INCONCLUSIVE, str(error), unjudged=True), 0
        costs = _timed(session, original, port, members)
        if (ratio := costs[STEP].ratio) is not None:
            batch = f", counting each of its {members} members" if members > 1 else ""
            speed = f"the port makes {1 / ratio:.3g} times the original's steps a second{batch}"
            behaviour = replace(behaviour, notes=(*behaviour.notes, speed))
        ids = original.target.id, original.target.id, port.target.id
        row = Pairing(*ids, behaviour, original.target.kwargs, costs, is_port=True)
        comparison = Comparison(held.folder, {**meta, "planned": 1, "finished": now()}, (row,))
        comparison.save()
        return comparison


def _side(session: Session[PortOptions], spec: StackSpec, name: str) -> tuple[Listing, Subject]:
    listing = list_targets(session, session.open(spec), [name])
    require_found(Plan([listing]), [name], session.options.imports)
    if len(listing.found[name]) > 1:
        raise UsageError(f"{name} matches {len(listing.found[name])} environments; name one")
    return listing, warmed(session, [Subject(listing.stack, listing.found[name][0], slug(name))])[0]


def _examined(session: Session[PortOptions], original: Subject, port: Subject) -> tuple[Behaviour, int]:
    """With the number of environments that a step of the port advances, or 0 if either failed."""
    options = session.options
    led = session.run(port, LeadJob(PlayRunner(session, port).terms, options.copy_state is not None), 1)
    _require_run(led.failure, "the port")
    if led.failure is not None:
        return Behaviour(Change.BROKEN, f"the port failed: {led.failure.message}", error_type=led.failure.error_type), 0
    episodes = b"".join(pack(tag, payload) for tag, payload in unpack(led.journal) if tag == STATE)
    hook = options.copy_state and session.files.callable_named(original.stack, options.copy_state)
    job = FollowJob(PlayRunner(session, original).terms, led.facts.actions, hook or None, options.copy_once)
    followed = session.run(original, job, 2, episodes)
    _require_run(followed.failure, "the original")
    if followed.failure is not None:
        raise CannotJudge(f"the original failed: {followed.failure.message}")
    if followed.facts.actions != led.facts.actions:
        detail = f"the action space was {followed.facts.actions}, is {led.facts.actions}"
        return Behaviour(Change.CHANGED, detail, declared=(detail,)), led.facts.members
    return _judged(followed.facts, options), led.facts.members


def _require_run(failure: Failure | None, side: str) -> None:
    try:
        require_judgeable(failure)
    except CannotJudge as error:
        raise CannotJudge(f"{side}: {error}") from error
    if failure is not None and failure.lacks_something:
        raise CannotJudge(f"{side} cannot run: {failure.ending.value} ({failure.message})")


def _judged(followed: Followed, options: PortOptions) -> Behaviour:
    episodes, when = followed.episodes, "once after each reset" if options.copy_once else "before each step"
    note = f"{counted(len(episodes), 'episode')}, without the info"
    if options.copy_state:
        note += f"; the state was copied {when}, so how they start was not compared"
    widest = [_spot(episode, episode.widest) for episode in episodes if episode.widest]
    behaviour = Behaviour(
        Change.SAME if all(episode.is_exact for episode in episodes) else Change.ROUNDING,
        largest=max(widest, key=lambda spot: spot.gap or 0, default=None),
        notes=(note,),
        seeds=tuple(episode.seed for episode in episodes),
        steps=sum(episode.steps for episode in episodes),
        episodes_ended=sum(episode.has_ended for episode in episodes),
    )
    partings = [(episode, _spot(episode, episode.parting)) for episode in episodes if episode.parting]
    if sum(episode.slight_gaps for episode in episodes) > _MOST_SLIGHT * behaviour.steps:
        partings += [(episode, _spot(episode, episode.slight)) for episode in episodes if episode.slight]
    episode, spot = min(partings, key=lambda pair: (pair[0].is_unsettled, pair[1].step), default=(None, None))
    doubt = None
    if spot is not None and spot.step == 0 and all(one.parting and one.parting.step == 0 for one in episodes):
        doubt = _OTHER_STARTS.format(gap=f"{spot.field} is {spot.old} and {spot.new}")
    elif not all(one.is_steady for one in episodes):
        doubt = "the original does not repeat itself"
        if options.copy_state:
            doubt += " from a copied state: the hook leaves some of the state out, or a step draws from a generator"
    elif episode is not None and spot is not None:
        behaviour = at(replace(behaviour, verdict=Change.CHANGED, largest=None, episodes_ended=None), spot, False)
        if episode.is_unsettled:
            doubt = f"{behaviour.detail}. That grew by degrees, and may be rounding; copy the state before each step"
    elif not behaviour.steps:
        doubt = "a disturbance of its last digits changes the very first step"
    if doubt is not None:
        return Behaviour(Change.INCONCLUSIVE, doubt, unjudged=True)
    return behaviour


def _spot(episode: Compared, parting: Parting) -> Spot:
    return Spot(episode.seed, parting.step, parting.field, parting.ours, parting.theirs, parting.gap)


def _timed(session: Session[PortOptions], original: Subject, port: Subject, members: int) -> dict[str, Cost]:
    """Each on actions of its own, and for one member. A port is meant to have other costs, so these fail nothing."""
    if not members:
        return unmeasured(COSTS, "the two could not both be played")
    if not session.options.measures_costs:
        return unmeasured(COSTS, "the perf phase was not asked for")
    if original.stack.runtime != port.stack.runtime:
        return unmeasured(COSTS, "the two sides have different runtimes")
    old, new = together([partial(own_workload, session, side) for side in (original, port)])
    if isinstance(old, Failure) or isinstance(new, Failure):
        return unmeasured(COSTS, "a play failed")
    sampler = CostSampler(session, (old, new), FIRST_PARENTS[:2])
    try:
        sampler.add_rounds(TIMES, TIME_LOOKS[0])
    except SampleFailed as error:
        return unmeasured(COSTS, str(error))
    for name in TIMES:
        samples = sampler.samples[1][name]
        samples[:] = [
            sample._replace(value=sample.value / members, waited=sample.waited / members) for sample in samples
        ]
    costs = judge_pair(sampler, (0, 1), dict.fromkeys(TIMES), session.options.least_effect / 100, CONFIDENCE)
    timed = {name: replace(cost, unjudged=False) for name, cost in costs.items()}
    return {**unmeasured(COSTS, "memory growth is not compared for a port"), **timed}
