"""Plots, as SVG."""

import functools
import io
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

_BLUE, _ORANGE, _GREY = "#0b5fa5", "#b4490b", "#6a737d"
_COLOURS = ("#0b5fa5", "#b4490b", "#007a5a", "#8a3ffc", "#1b1f24", "#b0307a")
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "envaudit", "text.parse_math": False, "font.size": 10.5}
_MOST_LABELS = 12

Curve = tuple[str, Sequence[tuple[int, float]]]
"""A name, and values by step."""
Estimate = tuple[str, tuple[float, float, float], Sequence[float]]
"""A name, an estimate with its low and high, and the single values behind it."""
_Data = ParamSpec("_Data")


def _as_svg(draw: Callable[_Data, Any]) -> Callable[_Data, str]:
    @functools.wraps(draw)
    def svg(*data: _Data.args, **named: _Data.kwargs) -> str:
        import matplotlib

        text = io.StringIO()
        with matplotlib.rc_context(_STYLE):
            figure = draw(*data, **named)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return text.getvalue()

    return svg


def _frame(axes: Any, grid_axis: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis=grid_axis, color="#e3e6ea")


@_as_svg
def curves(panels: Sequence[tuple[str, Sequence[Curve]]], axis: str, threshold: float | None) -> Any:
    """Each panel has a title, and the first has the threshold. Curves of one name look alike."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    names = list(dict.fromkeys(name for _, named in panels for name, _ in named))
    shown = names[:_MOST_LABELS] if len(names) > 1 else []
    columns = 1 if any(len(name) > 16 for name in shown) else 3
    figure = Figure(figsize=(5.6, 1.1 + 2 * len(panels) + 0.22 * -(-len(shown) // columns)), layout="constrained")
    stacked = figure.subplots(len(panels), 1, squeeze=False)[:, 0]
    lines = {}
    for axes, (title, named) in zip(stacked, panels, strict=True):
        for name, curve in named:
            turn, look = divmod(names.index(name), len(_COLOURS))
            style = {"color": _COLOURS[look], "linestyle": _DASHES[(look + turn) % len(_DASHES)], "linewidth": 1.3}
            (lines[name],) = axes.plot(*zip(*curve, strict=True), marker="o" if len(curve) == 1 else "", **style)
        axes.set_ylabel(title)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _frame(axes, "both")
    stacked[-1].set_xlabel(axis)
    if threshold is not None:
        stacked[0].axhline(threshold, color=_GREY, linewidth=1)
        place = {"xycoords": stacked[0].get_yaxis_transform(), "xytext": (4, -12), "textcoords": "offset points"}
        stacked[0].annotate(f"threshold {threshold:g}", (0, threshold), color=_GREY, fontsize=9, **place)
    if shown:
        labels = [f" {name[-56:]}" for name in shown]
        figure.legend([lines[name] for name in shown], labels, loc="outside lower left", ncols=columns, frameon=False)
    return figure


@_as_svg
def intervals(rows: Sequence[Estimate], axis: str, margin: float | None = None) -> Any:
    """`margin` is for differences, and is drawn around 0."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.6, 1.0 + 0.55 * len(rows)), layout="constrained")
    axes = figure.subplots()
    rng = np.random.default_rng(0)
    if margin is not None:
        axes.axvspan(-margin, margin, color="#dcefe6", linewidth=0)
        axes.axvline(0, color=_GREY, linewidth=1)
    for place, (_, (estimate, low, high), values) in enumerate(rows):
        axes.plot(values, place + rng.uniform(0.14, 0.36, len(values)), ".", color=_GREY, markersize=3, alpha=0.6)
        axes.plot([low, high], [place] * 2, color=_BLUE, linewidth=2, marker="|", markersize=9)
        axes.plot([estimate], [place], "o", color=_BLUE, markersize=6)
    axes.set_yticks(range(len(rows)), [name[:24] for name, _, _ in rows])
    axes.set(xlabel=axis[:70], ylim=(len(rows) - 0.45, -0.45))
    _frame(axes, "x")
    return figure
