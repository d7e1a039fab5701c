"""Markdown in which a user's text stays text."""

import re

from envaudit.core.text import one_line


def fenced(lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def escaped(text: str) -> str:
    """Markup, HTML and mentions stay text."""
    text = re.sub(r"([\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=//))", r"\\\1", one_line(text, 2000))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")
