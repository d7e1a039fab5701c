"""Plots, as SVG. Each is drawn from plain data, so that several processes can draw them."""

import functools
import io
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

_BLUE, _ORANGE, _GREY = "#0b5fa5", "#b4490b", "#6a737d"
_COLOURS = ("#0b5fa5", "#b4490b", "#007a5a", "#8a3ffc", "#1b1f24", "#b0307a")
_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_MARKERS = "os^Dvx"
CURVES_A_PLOT = len(_COLOURS)
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "envaudit", "text.parse_math": False, "font.size": 10.5}
_MOST_LABELS = 12

Points = Sequence[tuple[int, Sequence[float]]]
"""Places on the axis that one line joins, each with its samples."""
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


@functools.cache
def _timeline_figure() -> Any:
    """Axes cost more to make than to draw, so one pair serves all."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(5.6, 4.7))
    figure.subplots(2, 1, gridspec_kw={"left": 0.14, "right": 0.98, "top": 0.93, "bottom": 0.15, "hspace": 0.1})
    for axes in figure.axes:
        _frame(axes, "y")
        axes.set_axisbelow(True)
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value / 1e3:g}k" if value >= 1e4 else f"{value:g}")
        axes.yaxis.set_label_coords(-0.115, 0.5)
    figure.axes[0].set_xticks([])
    return figure


@_as_svg
def timeline(labels: list[str], panels: list[tuple[str, list[Points]]], marks: dict[float, tuple[str, bool]]) -> Any:
    """Two panels, each a title and its lines. `marks` are upright lines: by place, a word and whether it stands out."""
    figure = _timeline_figure()
    count = len(labels)
    for axes, (title, lines) in zip(figure.axes, panels, strict=True):
        for artist in (*axes.lines, *axes.texts):
            artist.remove()
        top = 0.0
        for number, points in enumerate(lines):
            xs = np.array([position for position, _ in points]) + 0.06 * (number % 3)
            quartiles = [np.percentile(samples, [0, 25, 50, 75, 100]) for _, samples in points]
            least, low, middle, high, most = np.array(quartiles).T
            for start, end, width in ((least, most, 1.0), (low, high, 5.0)):
                spans = np.column_stack([start, end, np.full(len(xs), np.nan)]).ravel()
                axes.plot(np.repeat(xs, 3), spans, color="#7fb0d9", linewidth=width, solid_capstyle="butt")
            axes.plot(xs, middle, color=_BLUE, marker=_MARKERS[number % 3], markersize=5, linewidth=1.4)
            top = max(top, min(most.max(), 2 * high.max()))
        for position, (_, stands_out) in marks.items():
            colour, dashes = (_ORANGE, "--") if stands_out else (_GREY, ":")
            axes.axvline(position, color=colour, linestyle=dashes, linewidth=1.2)
        axes.set(xlim=(-0.4, count - 0.6), ylim=(0, 1.08 * top or 1), ylabel=title)
    upper, lower = figure.axes
    for position, (word, stands_out) in marks.items() if count <= _MOST_LABELS else ():
        style = {"color": _ORANGE if stands_out else _GREY, "fontsize": 9 if count <= 7 else 6.5, "ha": "center"}
        upper.text(position, 1.04, word, transform=upper.get_xaxis_transform(), **style)
    shown = range(0, count, -(-count // _MOST_LABELS))
    is_long = max(map(len, labels)) * len(shown) > 48
    rotation, alignment = (40, "right") if is_long else (0, "center")
    lower.set_xticks(list(shown), [labels[place][:8] for place in shown], rotation=rotation, ha=alignment)
    return figure


@_as_svg
def log_curves(curves: Sequence[Curve], axis: str) -> Any:
    """`axis` says what the values are. They are drawn on a logarithmic scale, over steps."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    height = 3.2 + 0.21 * len(curves)
    figure = Figure(figsize=(5.6, height))
    axes = figure.add_axes((0.15, 1 - 2.6 / height, 0.82, 2.5 / height))
    lines = []
    for (_, curve), colour, dashes, marker in zip(curves, _COLOURS, _DASHES, _MARKERS, strict=False):
        steps, values = zip(*curve, strict=True)
        style: dict[str, Any] = {"color": colour, "linestyle": dashes, "marker": marker}
        lines += axes.plot(steps, np.log10(values), markersize=4, markevery=8, linewidth=1.3, **style)
    low, high = axes.get_ylim()
    axes.set(xlabel="step", ylabel=axis, ylim=(np.floor(low), np.ceil(high)))
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(lambda power, _: f"{10.0**power:g}" if abs(power) < 4 else f"1e{power:.0f}")
    _frame(axes, "both")
    labels = [f" {name[:60]}" for name, _ in curves]
    figure.legend(lines, labels, loc="lower left", frameon=False, fontsize=9.5, labelspacing=0.35, handlelength=3.5)
    return figure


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
