"""Where each tile lies in the picture, and how frames of different sizes are scaled into their tiles, all at once.

An output line is a weighted sum of the few input lines that it covers. A table names those lines for the whole grid, so
scaling and placing are one gather for each term. The weights are integers: numpy, torch and CUDA give the same bytes.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.errors import UsageError

MOST_TILES, MOST_SIDE, LEAST_TILE_SIDE = 1024, 4096, 8
_COLUMNS = {64: 12}
"""Counts with a layout of their own, in a wide picture."""
_SHIFT = 7
"""Weights add up to 2 to this power, so that a sum fits in int16, the narrowest type in which torch multiplies."""
_CACHED_BYTES = 96 << 10

Taps = tuple[Any, Any]
"""For each term and output line: the input line, and its weight."""


@dataclass(frozen=True)
class Layout:
    """Rows fill from the top. The last row, and the whole grid, are centred."""

    count: int
    columns: int
    tile_width: int
    tile_height: int
    width: int
    height: int

    @property
    def rows(self) -> int:
        return -(-self.count // self.columns)

    @property
    def corner(self) -> tuple[int, int]:
        return (self.width - self.columns * self.tile_width) // 2, (self.height - self.rows * self.tile_height) // 2

    def cell(self, tile: int) -> tuple[int, int]:
        """Its row and column."""
        row, column = divmod(tile, self.columns)
        if row == self.rows - 1:
            column += (self.rows * self.columns - self.count) // 2
        return row, column

    def box(self, tile: int) -> tuple[int, int, int, int]:
        """Left, top, width and height, in pixels."""
        (row, column), (left, top) = self.cell(tile), self.corner
        return left + column * self.tile_width, top + row * self.tile_height, self.tile_width, self.tile_height


def require_size(width: int, height: int) -> None:
    if not all(16 <= side <= MOST_SIDE and side % 2 == 0 for side in (width, height)):
        raise UsageError(f"the video's width and height must be even, and from 16 to {MOST_SIDE}")


def fit_layout(
    count: int, size: tuple[int, int] = (1920, 1080), aspect: float = 1.0, columns: int = 0, stretch: float = 4 / 3
) -> Layout:
    """The layout with the largest tiles that stretch frames of this width over height by at most `stretch`."""
    width, height = size
    require_size(width, height)
    if not 1 <= count <= MOST_TILES:
        raise UsageError(f"a grid holds from 1 to {MOST_TILES} environments, not {count}")

    def with_columns(number: int) -> Layout:
        across, down = width // number, height // -(-count // number)
        across, down = min(across, int(down * aspect * stretch)), min(down, int(across / aspect * stretch))
        return Layout(count, number, across // 2 * 2, down // 2 * 2, width, height)

    def merit(layout: Layout) -> tuple[float, int]:
        """The area of a frame that is fitted into a tile unstretched; then the fewest blanks."""
        return min(layout.tile_width, layout.tile_height * aspect), -layout.rows * layout.columns

    columns = min(count, columns) or (_COLUMNS.get(count, 0) if width > height else 0)
    layout = max(map(with_columns, [columns] if columns > 0 else range(1, count + 1)), key=merit)
    if min(layout.tile_width, layout.tile_height) < LEAST_TILE_SIDE:
        raise UsageError(f"{count} tiles of at least {LEAST_TILE_SIDE} pixels a side do not fit in {width}x{height}")
    return layout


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
            wanted = f"uint8 of ({layout.count}, height, width, 3)"
            raise UsageError(f"the frames must be {wanted}, not {frames.dtype} of {shape}")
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
            torch, is_cuda = sys.modules["torch"], grid.device.type == "cuda"
            self._pinned = torch.empty(grid.shape, dtype=torch.uint8, device="cpu", pin_memory=is_cuda)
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
