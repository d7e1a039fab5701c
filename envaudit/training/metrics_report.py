"""The metrics of TensorBoard logs as a person reads them, and as a plot."""

import textwrap
from collections.abc import Sequence

from envaudit.core.text import counted, one_line
from envaudit.render import plots
from envaudit.render.text import number
from envaudit.training.frameworks import KINDS
from envaudit.training.metrics import Metrics
from envaudit.training.trials import thinned

_TITLES = dict(zip(KINDS, ("reward", "episode length", "success rate", "steps a second"), strict=True))
_COLUMNS = ("min", "mean", "max", "last", "tail_mean")
_MOST_TAGS, _MOST_DAMAGE = 40, 5


def summarise_metrics(runs: Sequence[Metrics]) -> str:
    return "\n\n".join("\n  ".join(_lines(run)) for run in runs)


def _lines(run: Metrics) -> list[str]:
    log, points = run.log, sum(len(series.values) for series in run.log.series.values())
    lines = [
        f"{one_line(log.path)}  {run.framework.name}, {counted(points, 'point')} in {counted(len(log.series), 'tag')}"
    ]
    present = {kind: run.figures[kind] for kind in KINDS if kind in run.figures}
    lines += [" " * 14 + "".join(f"{name.replace('_', ' '):>12}" for name in ("points", *_COLUMNS))] * bool(present)
    for kind, figures in present.items():
        cells = "".join(f" {number(getattr(figures, name)):>11}" for name in _COLUMNS)
        lines.append(f"{_TITLES[kind]:14}{figures.points:>12,}{cells}  {one_line(figures.tag, 80)}")
    lines += [f"{_TITLES[kind]}: absent; {one_line(reason)}" for kind, reason in run.missing.items()]
    if reward := run.figures.get("reward"):
        cv = "no CV" if reward.cv_percent is None else f"CV {reward.cv_percent:.2f}%"
        trend = f", {run.trend.word} ({run.trend.slope:+.3g} a point)" if run.trend else ""
        lines.append(f"reward's tail: {counted(reward.tail_points, 'point')}, {cv}{trend}")
    if check := run.convergence:
        lines.append(
            f"convergence {check.status}: {one_line(check.detail)}" + f" ({check.source})" * bool(check.source)
        )
    if success := run.success:
        first = success.first_converged_iteration
        facts = [f"tail mean {success.tail_mean:.4g}"] if success.tail_mean is not None else []
        facts += [f"first converged at iteration {first}"] * bool(first) + ["not asked for"] * (not success.asked)
        lines.append(f"success {success.status}: {'; '.join([one_line(success.detail), *facts])}")
        lines += [f"warning: {success.warning}"] * bool(success.warning)
    lines += [f"a restart replaced {counted(log.replaced_points, 'point')}"] * bool(log.replaced_points)
    lines += [
        f"damage in {one_line(each.file)} at offset {each.offset}, {counted(each.lost_bytes, 'byte')}: {each.reason}"
        for each in log.damage[:_MOST_DAMAGE]
    ]
    lines += [f"and {log.damaged_places - _MOST_DAMAGE:,} more damaged places"] * (log.damaged_places > _MOST_DAMAGE)
    return lines + _tags(run)


def _tags(run: Metrics) -> list[str]:
    tags = [one_line(tag, 80) for tag in sorted(run.log.series)]
    more = f" and {len(tags) - _MOST_TAGS} more, which --json lists" * (len(tags) > _MOST_TAGS)
    text = f"tags that are there: {', '.join(tags[:_MOST_TAGS]) or 'none'}{more}"
    return textwrap.wrap(text, 116, subsequent_indent="  ", break_long_words=False) if run.missing else []


def plot_of(runs: Sequence[Metrics]) -> str | None:
    panels = [
        (
            title,
            [
                (one_line(run.log.path), c)
                for run in runs
                if kind in run.series and (c := thinned(run.series[kind], 400))
            ],
        )
        for kind, title in _TITLES.items()
    ]
    if not (panels := [panel for panel in panels if panel[1]]):
        return None
    thresholds = {run.convergence.threshold for run in runs if run.convergence}
    threshold = thresholds.pop() if len(thresholds) == 1 and panels[0][0] == "reward" else None
    return plots.render(plots.Curves(panels, "step, as each tag counts it", threshold))
