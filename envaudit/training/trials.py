"""The measurements of one seed's training, all taken from its log."""

from dataclasses import replace

import numpy as np

from envaudit.core.measurement import Measurement, finite
from envaudit.training.frameworks import SINGLE_EPISODES
from envaudit.training.metrics import STARTUP, Metrics
from envaudit.training.results import SECONDS_TO, STEP_TIME, STEPS_TO
from envaudit.training.scalars import Series

CURVE_POINTS = 200
MEAN_EPISODES = 100


def measurements_of(metrics: Metrics, threshold: float | None) -> dict[str, Measurement]:
    figures, reward = metrics.figures, metrics.series.get("reward")
    reward = _smoothed(reward) if reward and reward.tag in SINGLE_EPISODES else reward
    found = {
        f"startup_{name}_seconds": one(metrics.startup_seconds.get(name), "s", f"the log has no startup/{name}_seconds")
        for name in STARTUP
        if name != "scene" or name in metrics.startup_seconds
    }
    for kind in ("collection", "learning"):
        found[f"{kind}_seconds"] = one(figures[kind].mean if kind in figures else None, "s", "the log does not hold it")
    for tag, series in metrics.log.series.items():
        if tag.startswith("off_policy/"):
            found[tag] = one(finite(series.values[-1]), "", "it is not a finite number", higher_is_better=True)
    rate = figures["throughput"].mean if "throughput" in figures else None
    if rate is None and reward and metrics.framework.step_unit == "steps" and reward.times[-1] > reward.times[0]:
        rate = finite((reward.steps[-1] - reward.steps[0]) / (reward.times[-1] - reward.times[0]))
    why = metrics.missing.get("throughput", "the log's throughput is not above 0")
    found["steps_per_second"] = one(rate or None, "steps/s", why, higher_is_better=True)
    found[STEP_TIME] = one(1 / rate if rate else None, "s", why)
    why = metrics.missing.get("reward", "it is not a finite number")
    found["final_reward"] = one(finite(reward.values[-1]) if reward else None, "", why, higher_is_better=True)
    if reward is None or threshold is None:
        why = why if reward is None else "there is no threshold"
    elif (reached := np.flatnonzero(np.isfinite(reward.values) & (reward.values >= threshold))).size:
        step, seconds = int(reward.steps[reached[0]]), finite(reward.times[reached[0]] - metrics.log.started)
        unit = "steps" if reward.tag == "rewards/step" else metrics.framework.step_unit
        return {**found, STEPS_TO: one(step, unit, ""), SECONDS_TO: one(seconds, "s", "the log has no times")}
    else:
        why = f"{threshold:g} was not reached"
    return {**found, STEPS_TO: Measurement(missing=why), SECONDS_TO: Measurement(missing=why)}


def _smoothed(episodes: Series) -> Series:
    """As Stable-Baselines3 does it, so that one lucky episode reaches no threshold."""
    sums = np.convolve(episodes.values, np.ones(MEAN_EPISODES))[: len(episodes.values)]
    return replace(episodes, values=sums / np.minimum(MEAN_EPISODES, 1 + np.arange(len(sums))))


def one(value: float | None, unit: str, why_not: str, higher_is_better: bool = False) -> Measurement:
    return Measurement(missing=why_not) if value is None else Measurement(unit, higher_is_better, (value,))


def thinned(series: Series, most: int = CURVE_POINTS) -> tuple[tuple[int, float], ...]:
    """The finite points; where they are too many, the means of runs of them."""
    sound = np.isfinite(series.values)
    parts = min(most, int(sound.sum()))
    steps, values = (np.array_split(each[sound], parts) if parts else [] for each in (series.steps, series.values))
    return tuple((int(xs[-1]), float(f"{(ys / len(ys)).sum():.6g}")) for xs, ys in zip(steps, values, strict=True))
