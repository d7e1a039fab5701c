"""Scales a batch of frames of different sizes into their tiles, all at once.

An output line is a weighted sum of the few input lines that it covers. A table names those lines for the whole grid, so
scaling and placing are one gather for each term. The weights are integers: numpy, torch and CUDA give the same bytes.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.recorder.library.layout import Layout

_SHIFT = 7
"""Weights add up to 2 to this power, so that a sum fits in int16, the narrowest type in which torch multiplies."""
_CACHED_BYTES = 96 << 10

Taps = tuple[Any, Any]
"""For each term and output line: the input line, and its weight."""


class Tiler:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._planned: object = None
        self._picture = np.zeros((layout.height, layout.width, 3), np.uint8)
        self._pinned: Any = None

    def tile(self, frames: Any, sizes: Sequence[Sequence[int]] | None = None) -> Any:
        """`frames` is a uint8 array, or a tensor on any device, of (count, height, width, 3). `sizes` has the height
        and width of each true frame, which lies at its top left. The picture is overwritten by the next call.
        """
        layout, shape = self.layout, tuple(frames.shape)
        if len(shape) != 4 or (shape[0], shape[3]) != (layout.count, 3) or not str(frames.dtype).endswith("uint8"):
            raise UsageError(
                f"the frames must be uint8 of ({layout.count}, height, width, 3), not {frames.dtype} of {shape}"
            )
        self._plan(frames, np.broadcast_to(shape[1:3] if sizes is None else sizes, (layout.count, 2)))
        rows, down = layout.rows, layout.tile_height
        grid = _mix(frames.reshape(-1, shape[2] * 3), self._down).reshape(rows, down, -1)
        if self._across is not None:
            grid = _mix(grid.swapaxes(1, 2).reshape(-1, down), self._across).reshape(rows, -1, down).swapaxes(1, 2)
        grid = self._on_host(grid.reshape(rows * down, -1, 3))
        if grid.shape == self._picture.shape:
            return grid
        left, top = layout.corner
        self._picture[top : top + grid.shape[0], left : left + grid.shape[1]] = grid
        return self._picture

    def _on_host(self, grid: Any) -> Any:
        if isinstance(grid, np.ndarray):
            return np.ascontiguousarray(grid)
        if grid.device.type == "cpu":
            return grid.contiguous().numpy()
        if self._pinned is None:
            torch = sys.modules["torch"]
            self._pinned = torch.empty(
                grid.shape, dtype=torch.uint8, device="cpu", pin_memory=grid.device.type == "cuda"
            )
        return self._pinned.copy_(grid).numpy()

    def _plan(self, frames: Any, sizes: Any) -> None:
        key = (tuple(frames.shape), sizes.tolist(), str(getattr(frames, "device", "")), type(frames))
        if key == self._planned:
            return
        layout, (_, height, width, _) = self.layout, frames.shape
        if (sizes < 0).any() or (sizes > (height, width)).any():
            raise UsageError(f"a true frame is larger than the batch's {height} by {width}")
        owners = np.zeros((layout.rows, layout.columns), np.int64)
        extents = np.zeros((*owners.shape, 2), np.int64)  # a blank cell has no extent, so all its weights are 0
        cells = tuple(zip(*map(layout.cell, range(layout.count))))
        owners[cells], extents[cells] = np.arange(layout.count), sizes

        lines, weights = _taps(extents[..., 0], layout.tile_height)
        lines = lines + (owners * height)[..., None]
        self._down = _beside(frames, lines.swapaxes(2, 3), weights.swapaxes(2, 3))
        self._across = None
        if width != layout.tile_width or not np.isin(sizes[:, 1], (0, width)).all():
            lines, weights = _taps(extents[..., 1], layout.tile_width)
            lines = (lines + np.arange(owners.size).reshape(*owners.shape, 1) * width)[..., None] * 3 + np.arange(3)
            self._across = _beside(frames, lines, np.broadcast_to(weights[..., None], lines.shape))
        self._planned = key


def _taps(extents: Any, target: int) -> Taps:
    """Of (term, row, column, output line). Positions count in `target`ths of an input line."""
    extents = extents[..., None]
    starts = np.arange(target) * extents
    terms = np.arange(-(-int(extents.max()) // target) + 1).reshape(-1, 1, 1, 1)
    lines = starts // target + terms
    covered = np.clip((lines + 1) * target - starts, 0, extents)
    weights = np.diff(((covered << _SHIFT) + extents // 2) // np.maximum(extents, 1), axis=0, prepend=0)
    used = weights.any(axis=(1, 2, 3)) | (terms.ravel() == 0)
    return np.clip(lines, 0, np.maximum(extents - 1, 0))[used], weights[used]


def _beside(frames: Any, lines: Any, weights: Any) -> Taps:
    """The tables, flat, and where the frames are."""
    tables = (lines.reshape(len(lines), -1), weights.reshape(len(weights), -1, 1).astype(np.int16))
    if isinstance(frames, np.ndarray):
        return tables
    as_tensor = sys.modules["torch"].as_tensor
    return as_tensor(tables[0], device=frames.device), as_tensor(tables[1], device=frames.device)


def _mix(source: Any, taps: Taps) -> Any:
    lines, weights = taps
    if isinstance(source, np.ndarray):
        return _mix_arrays(source, lines, weights)
    result = source.new_empty((lines.shape[1], source.shape[1]))
    # A GPU takes the whole grid at once. A CPU is several times faster on bands that stay in its cache.
    band = max(1, 4 * _CACHED_BYTES // source.shape[1]) if source.device.type == "cpu" else len(result)
    for start in range(0, len(result), band):
        part = slice(start, start + band)
        total = source.index_select(0, lines[0, part]).short().mul_(weights[0, part])
        for term in range(1, len(lines)):
            total.addcmul_(source.index_select(0, lines[term, part]).short(), weights[term, part])
        result[part] = total.add_(1 << _SHIFT - 1).bitwise_right_shift_(_SHIFT)
    return result


def _mix_arrays(source: Any, lines: Any, weights: Any) -> Any:
    result = np.empty((lines.shape[1], source.shape[1]), np.uint8)
    band = max(1, _CACHED_BYTES // source.shape[1])
    for start in range(0, len(result), band):
        part = slice(start, start + band)
        total = np.einsum("tl,tlx->lx", weights[:, part, 0], source.take(lines[:, part], axis=0).astype(np.int16))
        total += 1 << _SHIFT - 1
        total >>= _SHIFT
        result[part] = total
    return result
