"""From a run's scalars to its metrics, and to the results of the checks that were asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from envaudit.core.codec import to_json
from envaudit.core.measurement import finite
from envaudit.core.text import suggestion
from envaudit.training.convergence import SUCCESS_THRESHOLD, Convergence, Status, Success, SuccessTracker
from envaudit.training.frameworks import FRAMEWORKS, KINDS, UNKNOWN, Framework, detect, find_tag
from envaudit.training.logs import Figures, Log, Series, Trend, overall_rate, trend_of
from envaudit.training.options import Checks

SCHEMA = 1
_LEAST_SILENCE = 2
STARTUP = ("launch", "imports", "make", "scene", "first_step", "total")
"""A log may hold each of these, in seconds, as `startup/<name>_seconds`."""


@dataclass(frozen=True)
class Metrics:
    log: Log
    framework: Framework
    series: dict[str, Series]
    """By kind, and `collection` and `learning`: those that the log has."""
    figures: dict[str, Figures]
    missing: dict[str, str]
    startup_seconds: dict[str, float]
    trend: Trend | None = None
    convergence: Convergence | None = None
    success: Success | None = None

    @property
    def checks(self) -> list[Convergence | Success]:
        """Those that were asked for."""
        success = self.success if self.success and self.success.asked else None
        return [check for check in (self.convergence, success) if check]

    @property
    def fails(self) -> bool:
        return any(check.status in (Status.FAILED, Status.DIVERGED) for check in self.checks)

    def unjudged(self, reason: str) -> "Metrics":
        convergence = replace(self.convergence, status=Status.NOT_JUDGED, detail=reason) if self.convergence else None
        success = replace(self.success, status=Status.NOT_JUDGED, detail=reason) if self.success else None
        return replace(self, convergence=convergence, success=success)

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Each series is summed up by its figures."""
        return {
            "path": str(self.log.path),
            "framework": self.framework.name,
            **{kind: {"missing": reason} for kind, reason in self.missing.items()},
            **fields["figures"],
            **{name: fields[name] for name in ("trend", "convergence", "success", "startup_seconds")},
            **{name: fields["log"][name] for name in ("files", "replaced_points", "damaged_places", "damage")},
            "tags": {tag: to_json(Figures.of(series)) for tag, series in self.log.series.items()},
        }


def measure_logs(logs: Iterable[Log], checks: Checks) -> list[Metrics]:
    """A run inside another that has no known tag is a part of it, as `add_scalars` writes them, and is not checked."""
    runs = [measure_log(log, checks) for log in logs]
    rewarded = {run.log.path for run in runs if "reward" in run.series}

    def is_part(run: Metrics) -> bool:
        return not run.series and detect(run.log.series) is UNKNOWN and not rewarded.isdisjoint(run.log.path.parents)

    return [replace(run, convergence=None, success=None) if is_part(run) else run for run in runs]


def obstacles_of(runs: Sequence[Metrics]) -> list[str]:
    """Why they cannot count as a pass."""
    if not any(run.log.series for run in runs):
        return ["no scalar could be read"]
    checks = ((run.log.path, check) for run in runs for check in run.checks)
    return [f"{path}: {check.detail}" for path, check in checks if check.status is Status.NOT_JUDGED]


def measure_log(log: Log, checks: Checks, own_threshold: float | None = None) -> Metrics:
    """`own_threshold` is the environment's, for a check that names none."""
    framework = FRAMEWORKS[checks.framework] if checks.framework else detect(log.series)
    series, missing = {}, {}
    for kind in (*KINDS, "collection", "learning"):
        named = getattr(checks, f"{kind}_tag", None)
        wanted = [named] if named else getattr(framework, kind)
        if tag := find_tag(wanted, log.series):
            series[kind] = log.series[tag]
        elif kind in KINDS:
            known = f"the log has no {' or '.join(wanted[:2])}" if wanted else "no tag is known for it"
            missing[kind] = known + (f".{suggestion(named, log.series)}".rstrip(".") if named else "")
    figures = {kind: Figures.of(points) for kind, points in series.items()}
    if rates := series.get("throughput"):
        mean = figures["throughput"].last if rates.tag in framework.running_means else overall_rate(rates)
        figures["throughput"] = replace(figures["throughput"], mean=mean)
    startup = {}
    for name in STARTUP:
        if (logged := log.series.get(f"startup/{name}_seconds")) and np.isfinite(logged.values[-1]):
            startup[name] = float(logged.values[-1])
    trend = trend_of(series["reward"]) if "reward" in series else None
    metrics = Metrics(log, framework, series, figures, missing, startup, trend)
    if checks.asks_convergence:
        metrics = replace(metrics, convergence=_convergence(metrics, checks, own_threshold))
    if checks.asks_success or "success_rate" in series:
        metrics = replace(metrics, success=_success(metrics, checks))
    return metrics.unjudged("the end of the log is damaged") if log.lost_its_end else metrics


def threshold_of(checks: Checks, framework: Framework, own: float | None) -> tuple[float | None, str]:
    """With where it comes from, or why there is none."""
    if checks.reward_threshold is not None:
        return checks.reward_threshold, "--reward-threshold"
    if checks.table is not None:
        return checks.table.reward(checks.workflow or framework.name, checks.task or "")
    return own, "the environment's own" if own is not None else "give --reward-threshold or --thresholds"


def _convergence(metrics: Metrics, checks: Checks, own_threshold: float | None) -> Convergence:
    """The mean of the reward's tail must reach the threshold, and the tail must be steady."""
    threshold, source = threshold_of(checks, metrics.framework, own_threshold)
    if threshold is None:
        return Convergence(Status.NOT_JUDGED, f"there is no threshold: {source}")
    if "reward" in metrics.missing:
        return Convergence(Status.NOT_JUDGED, f"there is no reward: {metrics.missing['reward']}", threshold, source)
    reward = metrics.figures["reward"]
    mean, std, cv = reward.tail_mean, reward.tail_std, reward.cv_percent
    if mean is None:
        return Convergence(Status.DIVERGED, "the tail holds NaN or infinity", threshold, source)
    if metrics.framework.drops_nan and (ended := _early_end(metrics, reward)):
        return Convergence(*ended, threshold, source)
    if reward.tail_points < checks.least_window or std is None:
        detail = f"the tail has {reward.tail_points} of the {checks.least_window} points that are needed"
        return Convergence(Status.NOT_JUDGED, detail, threshold, source)
    is_high = mean >= threshold
    is_steady = std <= checks.std_limit or (cv is not None and cv <= checks.cv_limit)  # near 0, a CV says nothing
    spread = f"a standard deviation of {std:.3g}" if cv is None else f"a CV of {cv:.4g}%"
    detail = (
        f"the tail's mean of {mean:.7g} {'reaches' if is_high else 'is under'} {threshold:.7g}, "
        f"and it is {'steady' if is_steady else 'not steady'}, with {spread}"
    )
    return Convergence(Status.PASSED if is_high and is_steady else Status.FAILED, detail, threshold, source)


def _early_end(metrics: Metrics, reward: Figures) -> tuple[Status, str] | None:
    """A reward that stops while the log goes on was NaN. That is also so in an iteration in which no episode ended,
    but then the episodes' length stops with it."""

    def later(series: Series) -> int:
        return int(np.count_nonzero(series.steps > reward.last_step))

    rewards, lengths = metrics.series["reward"], metrics.series.get("episode_length")
    if lengths is not None and later(lengths):
        return Status.DIVERGED, f"the reward ends at step {reward.last_step:,} while episodes go on, so it became NaN"
    longest = max(metrics.log.series.values(), key=lambda series: len(series.steps))
    pauses = np.diff(np.searchsorted(longest.steps, rewards.steps))
    if later(longest) > max(_LEAST_SILENCE, 2 * pauses.max(initial=0)):
        detail = f"the reward ends at step {reward.last_step:,}, {later(longest)} points before the log does"
        return Status.NOT_JUDGED, f"{detail}: it became NaN, or no more episodes ended"
    return None


def _success(metrics: Metrics, checks: Checks) -> Success:
    if "success_rate" in metrics.missing:
        return Success(Status.NOT_JUDGED, f"there is no success rate: {metrics.missing['success_rate']}", True)
    threshold = SUCCESS_THRESHOLD if checks.success_threshold is None else checks.success_threshold
    window, rates = checks.success_window, metrics.series["success_rate"].values
    tracker = SuccessTracker.from_history(rates.tolist(), threshold, window)
    mean = finite(rates[-window:].mean())
    if mean is None:
        status, detail = Status.DIVERGED, "the last iterations hold NaN or infinity"
    elif len(rates) < window:
        status, detail = Status.NOT_JUDGED, f"the success rate has {len(rates)} of the {window} points that are needed"
    else:
        status = Status.PASSED if tracker.converged else Status.FAILED
        detail = f"{'each' if tracker.converged else 'not each'} of the last {window} iterations reaches {threshold:g}"
    warning = None if checks.iterations is None else tracker.check_iterations(checks.iterations)
    return Success(status, detail, checks.asks_success, mean, tracker.first_converged_iteration, warning)
