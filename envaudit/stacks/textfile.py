"""Reads a text file as people save it."""

import codecs
from pathlib import Path

from envaudit.core.errors import UsageError

MAX_BYTES = 4 << 20


def read_text(path: Path, most_bytes: int = MAX_BYTES) -> str:
    """UTF-8, or UTF-16 with a byte order mark (as PowerShell writes it), with any line endings."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise UsageError(f"{path} is larger than the limit of {most_bytes >> 20} MB")
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
