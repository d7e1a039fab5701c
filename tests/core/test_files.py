import io

import pytest

from envaudit.core.files import as_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_gives_the_encoding_and_is_no_text(encoding):
    assert as_text(io.BytesIO("\ufeffcafé\r\nnext".encode(encoding))).read() == "café\nnext"


@pytest.mark.parametrize("text", ["", "café", "\0\0\0\0\nthe line after a damaged one"])
def test_a_file_without_a_mark_is_utf_8(text):
    assert as_text(io.BytesIO(text.encode())).read() == text
