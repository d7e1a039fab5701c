"""Where each tile lies in the picture."""

from __future__ import annotations

from dataclasses import dataclass

from envaudit.core.errors import UsageError

MOST_TILES, MOST_SIDE, LEAST_TILE_SIDE = 1024, 4096, 8
_COLUMNS = {64: 12}
"""Counts with a layout of their own, in a wide picture."""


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
