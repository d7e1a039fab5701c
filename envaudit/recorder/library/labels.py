"""Writes on the picture, in a small font of our own, as a stack need not have any."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from envaudit.recorder.library.layout import Layout

_FONT = """
    0 4444404 aa00000 aavavaa 4fke5u4 pp248jj cic8lid 4400000 2488842 8422248 0level0 044v440 0000648 000e000
    00000cc 11248gg ehjlphe 4c4444e eh168gv u11e11u 26aiv22 vgu11he egguhhe v122444 ehhehhe ehhf11e 0040040 0040048
    248g842 00v0v00 8421248 eh16404 ehnlngf ehhvhhh uhhuhhu ehggghe uhhhhhu vgguggv vgguggg fggjhhf hhhvhhh e44444e
    11111he hikokih ggggggv hrllhhh hppljjh ehhhhhe uhhuggg ehhhlid uhhuihh fgge11u v444444 hhhhhhe hhhhaa4 hhhllrh
    hha4ahh hha4444 v1248gv e88888e gg84211 e22222e 4ah0000 000000v 8400000 00e1fhf gguhhhu 00fgggf 11fhhhf 00ehvgf
    68u8888 00fhhhf1e gguhhhh 40c444e 2062222ic ggikoki c444446 00ullll 00uhhhh 00ehhhe 00uhhhugg 00fhhhf11 00noggg
    00fge1u 88u8887 00hhhhf 00hhaa4 00hhlla 00ha4ah 00hhhhf1e 00v248v 344o443 4444444 o44344o 008l200
"""
"""The printable ASCII characters in order. Each digit, of base 32, is one row of five pixels."""
GLYPH_WIDTH, GLYPH_HEIGHT = 6, 11
_GLYPHS = np.array(
    [
        [
            [255 * (int(row, 32) >> 4 - bit & 1) for bit in range(5)] + [0]
            for row in f"0{glyph}".ljust(GLYPH_HEIGHT, "0")
        ]
        for glyph in _FONT.split()
    ],
    np.uint8,
)


def render_text(text: str, scale: int) -> Any:
    """White on black, of (height, width)."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    codes = [ord(letter if " " <= letter <= "~" else "?") - ord(" ") for letter in letters]
    return np.hstack(list(_GLYPHS[codes or [0]])).repeat(scale, 0).repeat(scale, 1)


def shortened(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    return text[: room - 1] + "~" if room > 0 else ""


class Labels:
    """A darkened band at the foot of each tile, with its name on the left and its score on the right."""

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self._layout, self._names = layout, names
        self._scale = max(1, min(4, layout.tile_width // 160, layout.tile_height // 110))
        self._height = GLYPH_HEIGHT * self._scale
        self._room = layout.tile_width // (GLYPH_WIDTH * self._scale) - 1
        self._bands = np.zeros((layout.rows, self._height, layout.columns * layout.tile_width, 3), np.uint8)
        self._scores: list[str | None] = [None] * layout.count

    def draw(self, picture: Any, scores: Sequence[str]) -> None:
        layout = self._layout
        if layout.tile_height < 3 * self._height:  # it would hide the game
            return
        for tile, score in enumerate(scores):
            if score != self._scores[tile]:
                self._letter(tile, score)
        left, top = layout.corner
        for row, band in enumerate(self._bands, 1):
            foot = top + row * layout.tile_height
            under = picture[foot - self._height : foot, left : left + band.shape[1]]
            under >>= 2
            under |= band

    def _letter(self, tile: int, score: str) -> None:
        self._scores[tile] = score
        score = shortened(score, self._room)
        name = shortened(self._names[tile], max(0, self._room - len(score) - 1))
        letters = render_text(name.ljust(self._room - len(score)) + score, self._scale)
        (row, column), width = self._layout.cell(tile), self._layout.tile_width
        letters = letters[:, : width - 3 * self._scale]
        start = column * width + 3 * self._scale
        self._bands[row, :, start : start + letters.shape[1]] = letters[..., None]
