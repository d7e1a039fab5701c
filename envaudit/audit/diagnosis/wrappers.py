"""Lays a finding at the door of a wrapper, where it is not the fault of the environment inside."""

import shlex

from envaudit.audit.cases import Case
from envaudit.audit.in_stack.wrappers import SeedPasser
from envaudit.audit.rows import Verdict
from envaudit.core.causes import Cause
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import keys_of
from envaudit.trajectory.steadiness import is_info
from envaudit.worker.apis import api_named
from envaudit.worker.jobs.probe import Probed

_OF_A_LOST_SEED = (Cause.UNSEEDED_GENERATOR, Cause.STATE_LEAK, Cause.UNKNOWN)


def with_wrapper_named(runner: PlayRunner[Settings], case: Case, probed: Probed) -> Case:
    if len(probed.layers) < 2 or case.gap is None or case.script or probed.description is None:
        return case
    api, finding = api_named(probed.description.api), case.finding
    stock = {layer.rpartition(":")[2]: advice for layer in probed.layers if (advice := api.advice(layer))}
    owners = {attribute.partition(".")[0] for attribute in finding.attributes}
    is_time = finding.cause is Cause.CLOCK and is_info(finding.field) and "t" in keys_of(finding.field or "")[2:]
    for name, advice in stock.items():
        if is_time if "{field}" in advice else name in owners and owners <= stock.keys():
            return case.with_finding(fix=advice.format(name=name, field=shlex.quote(case.gap.array or case.gap.field)))
    if (
        api.driver_type() is None
        and finding.cause in _OF_A_LOST_SEED
        and finding.kind in (Verdict.DIVERGED, Verdict.LEAKY)
    ):
        return _with_dropped_seed(runner.varied(closes=False), case)
    return case


def _with_dropped_seed(runner: PlayRunner[Settings], case: Case) -> Case:
    """A wrapper is named if the fault is gone once the seed is passed on for it."""
    ours = runner.play("cause seed", case.hash_seeds[0], case.plays, observers=[SeedPasser()])
    dropped = SeedPasser.facts_of(ours)
    if not dropped.wrapper or not ours.last.trajectory.outcomes:
        return case
    theirs = runner.play("cause seed", case.hash_seeds[-1], [case.plays[-1].bare], observers=[SeedPasser()])
    difference = runner.part(ours.last, theirs.last)
    if difference is not None and difference.step <= (case.finding.step or 0):
        return case
    cause = Cause.UNSEEDED_GENERATOR if case.finding.cause is Cause.UNKNOWN else case.finding.cause
    fix = f"{dropped.wrapper}.reset does not pass the seed on. Have it call self.env.reset(seed=seed, options=options)."
    places = tuple(filter(None, [dropped.place]))
    return case.with_finding(cause=cause, places=places, attributes=(f"{dropped.wrapper}.reset",), fix=fix)
