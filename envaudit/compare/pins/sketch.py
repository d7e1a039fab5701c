"""A trajectory in two words a field and call: a number that follows its floats, and a digest of all else.

The number moves by about as much as the floats do, so rounding can be told from a change without keeping them.
What is written here is stored in users' files: to change it takes a new schema.
"""

import hashlib
import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from envaudit.compare.drift import Drift, Sized
from envaudit.core.frames import pack, unpack
from envaudit.trajectory.decoding import Node
from envaudit.trajectory.difference import Form, Gap, element_path, show
from envaudit.trajectory.leniency import Leniency
from envaudit.trajectory.numbers import Scale, as_numbers, leaves, precision_of
from envaudit.trajectory.record import FIELDS, Trajectory

NOTHING = "-"
CALLS, EXACT = "calls", " exact"
"""The column that says `reset` or `step`; and the ending of the name of a field's second column."""
_GOLDEN = 0.6180339887498949

Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Sketch:
    columns: Columns
    digest: str
    """Of every bit that is compared."""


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
            exact.update(path.encode() + pack(*leaf))
            continue
        array = _without_ignored(path, array, leniency)
        exact.update(f"{path};{array.shape};{array.dtype if array.ndim else ''};".encode())
        if array.dtype.kind == "f" or root == "reward":
            wide = array.astype(np.float64).reshape(-1)
            finite = np.isfinite(wide)
            exact.update(np.where(finite, 0, wide).tobytes())
            terms.append(_weights(path, wide.size) * np.arcsinh(np.where(finite, wide, 0) / scale.floor))
            bits += wide.tobytes()
        else:
            exact.update(array.tobytes() if array.ndim else str(int(array)).encode())
    has_parts = exact.digest() != hashlib.sha256().digest()
    return _projection(terms, scale), exact.hexdigest()[:8] if has_parts else NOTHING, bits


def _without_ignored(path: str, array: np.ndarray[Any, Any], leniency: Leniency) -> np.ndarray[Any, Any]:
    mask = _ignored_elements(path, array.shape, leniency) if array.ndim and leniency.ignored else None
    return array if mask is None else np.where(mask, np.zeros((), array.dtype), array)


@lru_cache(maxsize=256)
def _ignored_elements(path: str, shape: tuple[int, ...], leniency: Leniency) -> np.ndarray[Any, Any]:
    flags = [leniency.ignores(element_path(path, index, shape)) for index in range(math.prod(shape))]
    return np.array(flags, bool).reshape(shape)


@lru_cache(maxsize=1024)
def _weights(path: str, size: int) -> np.ndarray[Any, Any]:
    """From 0.5 to 1.5 in size, of both signs, and all different: neither a swap nor a shift of elements cancels."""
    shares = (np.arange(size) + zlib.crc32(path.encode()) % 1009 + 1) * _GOLDEN % 1
    return np.asarray(np.where(shares < 0.5, -1, 1) * (0.5 + shares))


def _projection(terms: list[np.ndarray[Any, Any]], scale: Scale) -> str:
    joined = np.concatenate(terms) if terms else np.zeros(0)
    if not joined.size:
        return NOTHING
    decimals = 12 if scale.precision > 1e-9 else 14
    return f"{math.fsum(joined) / math.sqrt(joined.size):.{decimals}f}"


def sketch_drift(pinned: Sketch, now: Sketch, trajectory: Trajectory, scale: Scale) -> Drift:
    """`now` is the sketch of `trajectory`."""
    drift = Drift(trajectory.seed, trajectory.steps)
    for index, (outcome, call) in enumerate(zip(trajectory.outcomes, pinned.columns[CALLS], strict=False)):
        if pinned.digest == now.digest:
            break
        if outcome.is_reset != (call == "reset"):
            states = ("episode going on", "episode over")[:: 1 if outcome.is_reset else -1]
            drift.calls.append(
                [
                    Sized(
                        outcome.step - (not outcome.is_reset),
                        True,
                        "terminated",
                        Gap.of("terminated", states, Form.COURSE),
                    )
                ]
            )
            break
        gaps = []
        for root, node in zip(FIELDS, unpack(outcome.encoded), strict=True):
            (a, b), (c, d) = ([_word(side, name, index) for side in (pinned, now)] for name in (root, root + EXACT))
            if c != d or (a != b and (NOTHING in (a, b) or (a[0] == "=") != (b[0] == "="))):
                gaps.append(
                    Sized(outcome.step, outcome.is_reset, root, Gap(root, _shown(c if c[0] == "=" else a), show(node)))
                )
            elif a != b:
                old, new = float(a.lstrip("=")), float(b.lstrip("="))
                size = abs(old - new) if a[0] == "=" else None
                relative = abs(old - new) / (1 if size is None else max(abs(old), abs(new), scale.floor))
                own = (precision_of(n.dtype) for _, leaf in leaves(root, node) if (n := as_numbers(leaf)) is not None)
                gap = Gap(root, _shown(a), show(node))
                gaps.append(
                    Sized(outcome.step, outcome.is_reset, root, gap, size, min(1, relative), max(scale.precision, *own))
                )
        drift.calls += [gaps] * bool(gaps)
    return drift


def _word(sketch: Sketch, column: str, index: int) -> str:
    return sketch.columns[column][index] if column in sketch.columns else NOTHING


def _shown(word: str) -> str:
    return word[1:] if word.startswith("=") else "another value"
