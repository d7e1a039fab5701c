"""A trajectory in two words a field and call: a number that follows its floats, and a digest of all else.

The number moves by about as much as the floats do, so rounding can be told from a change without keeping them.
What is written here is stored in users' files: to change it takes a new form of pin.
"""

import hashlib
import math
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from envaudit.compare.drift import Drift, SizedGap
from envaudit.compare.rounding.tables import Table
from envaudit.core.frames import pack, unpack
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import Node, split_array
from envaudit.trajectory.difference import Form, Gap, Leniency, kind_of, show
from envaudit.trajectory.encoding import weights
from envaudit.trajectory.numbers import Scale, as_numbers, leaves, precision_of, without_ignored
from envaudit.trajectory.record import FIELDS, Outcome, Trajectory

NOTHING = "-"
CALLS, EXACT = "calls", " exact"
"""The column that says `reset` or `step`; and the ending of the name of a field's second column."""

Columns = dict[str, list[str]]


class _Words(NamedTuple):
    number: str
    exact: str


@dataclass(frozen=True)
class Sketch:
    columns: Columns
    digest: str
    """Of every bit that is compared."""

    def words_at(self, root: str, call: int) -> _Words:
        return _Words(*(self.columns[name][call] if name in self.columns else NOTHING for name in (root, root + EXACT)))


def sketch_of(trajectory: Trajectory, scale: Scale, leniency: Leniency) -> Sketch:
    columns: Columns = {CALLS: ["reset" if outcome.is_reset else "step" for outcome in trajectory.outcomes]}
    digest = hashlib.sha256()
    for outcome in trajectory.outcomes:
        for root, node in zip(FIELDS, unpack(outcome.encoded), strict=True):
            number, exact, bits = _words(root, node, scale, leniency)
            columns.setdefault(root, []).append(number)
            columns.setdefault(root + EXACT, []).append(exact)
            digest.update(exact.encode() + bits)
    return Sketch({name: words for name, words in columns.items() if set(words) != {NOTHING}}, digest.hexdigest()[:32])


def _words(root: str, node: Node, scale: Scale, leniency: Leniency) -> tuple[str, str, bytes]:
    """A lone number stands as itself, after `=`."""
    if leniency.ignores(root):
        return NOTHING, NOTHING, b""
    lone = as_numbers(node)
    if lone is not None and lone.ndim == 0:
        if (lone.dtype.kind == "f" or root == "reward") and np.isfinite(lone):
            return f"={float(lone)!r}", NOTHING, np.float64(lone).tobytes()
        return NOTHING, f"={bool(lone) if root in ('terminated', 'truncated') else lone}", b""
    exact, terms, bits = hashlib.sha256(), [], b""
    for path, leaf in leaves(root, node):
        if leniency.ignores(path) or (leaf[1] == b"" and path == root):  # an empty info, or the reward of a reset
            continue
        array = as_numbers(leaf)
        if array is None:
            exact.update(path.encode() + _kind(leaf, leniency))
            continue
        array = without_ignored(path, array, leniency)
        exact.update(f"{path};{array.shape};{array.dtype if array.ndim else ''};".encode())
        if array.dtype.kind == "f" or root == "reward":
            wide = array.astype(np.float64).reshape(-1)
            finite = np.isfinite(wide)
            exact.update(np.where(finite, 0, wide).tobytes())
            compressed = np.arcsinh(np.where(finite, wide, 0) / scale.floor)
            terms.append(weights(zlib.crc32(path.encode()) % 1009, wide.size) * compressed)
            bits += wide.tobytes()
            if leaf[0] == tags.SUMMED_ARRAY:
                exact.update(str(split_array(leaf[1])[1]).encode())
                bits += leaf[1]
        else:
            exact.update(array.tobytes() if array.ndim else str(int(array)).encode())
    has_parts = exact.digest() != hashlib.sha256().digest()
    joined = np.concatenate(terms) if terms else np.zeros(0)
    decimals = 12 if scale.precision > 1e-9 else 14
    number = f"{math.fsum(joined) / math.sqrt(joined.size):.{decimals}f}" if joined.size else NOTHING
    return number, exact.hexdigest()[:8] if has_parts else NOTHING, bits


def _kind(leaf: Node, leniency: Leniency) -> bytes:
    """Of a value that is no number. A pin of form 1 knows a class by its module too."""
    if leaf[0] in (tags.INSTANCE, tags.NAME) and leniency.spans_versions:
        return kind_of(leaf).encode()
    return pack(*(next(unpack(leaf[1])) if leaf[0] == tags.INSTANCE else leaf))


def sketch_drift(pinned: Sketch, now: Sketch, trajectory: Trajectory, scale: Scale, roots: Collection[str]) -> Drift:
    """`now` is the sketch of `trajectory`. Only these of the five fields are compared."""
    drift = Drift(trajectory.seed, trajectory.steps)
    if pinned.digest == now.digest:
        return drift
    for index, (outcome, call) in enumerate(zip(trajectory.outcomes, pinned.columns[CALLS], strict=False)):
        if outcome.is_reset != (call == "reset"):
            states = ("episode over" if over else "episode going on" for over in (call == "reset", outcome.is_reset))
            step = outcome.step if outcome.is_reset else outcome.step - 1
            drift.calls.append([SizedGap(step, True, "terminated", Gap.of("terminated", states, Form.COURSE))])
            break
        gaps = []
        for root, node in zip(FIELDS, unpack(outcome.encoded), strict=True):
            old, new = pinned.words_at(root, index), now.words_at(root, index)
            if root in roots and old != new:
                gaps.append(_sized_gap(outcome, root, node, old, new, scale))
        if gaps:
            drift.calls.append(gaps)
    return drift


def _sized_gap(outcome: Outcome, root: str, node: Node, old: _Words, new: _Words, scale: Scale) -> SizedGap:
    sized = partial(SizedGap, outcome.step, outcome.is_reset, root)
    is_lone = old.number.startswith("=")
    if old.exact != new.exact or NOTHING in (old.number, new.number) or is_lone != new.number.startswith("="):
        return sized(Gap(root, _shown(old.exact if old.exact.startswith("=") else old.number), show(node)))
    before, after = float(old.number.lstrip("=")), float(new.number.lstrip("="))
    size = abs(before - after)
    relative = size / max(abs(before), abs(after), scale.floor) if is_lone else size
    arrays = (as_numbers(leaf) for _, leaf in leaves(root, node))
    precision = max([scale.precision, *(precision_of(array.dtype) for array in arrays if array is not None)])
    return sized(Gap(root, _shown(old.number), show(node)), size if is_lone else None, min(1, relative), precision)


def sketch_table(sketch: Sketch, scale: Scale, roots: Collection[str]) -> Table:
    """The numbers that follow the floats, in the size of those."""
    calls = [index for index, call in enumerate(sketch.columns[CALLS]) if call == "step" or index == 0]
    table = {}
    for root in set(roots) & set(sketch.columns):
        table[root] = np.full((len(calls), 1), np.nan)
        for row, word in enumerate(sketch.columns[root][index] for index in calls):
            if word != NOTHING:
                table[root][row] = float(word[1:]) if word.startswith("=") else float(word) * scale.floor
    return table


def _shown(word: str) -> str:
    return word[1:] if word.startswith("=") else "another value"
