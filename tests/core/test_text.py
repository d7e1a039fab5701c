import pytest
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core.text import clean, suggestion


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in /srv/me/.venv/lib/python3.11/site-packages/gym/core.py:3", "in gym/core.py:3"),
        ("No such file: '/Users/ada/work/arm.xml'", "No such file: 'arm.xml'"),
        ("file:///srv/ada/thing.whl", "thing.whl"),
        ("\x1b[33mWARN:\x1b[0m  two\nlines", "WARN: two lines"),
        ("<Arm object at 0x7f00aa>", "<Arm object>"),
        ("see https://example.org/a/b and classic/chess_v6, 1/2/3", None),
    ],
)
def test_clean(text, expected):
    assert clean(text) == (expected or text)


def test_an_import_root_with_spaces_is_removed(monkeypatch):
    monkeypatch.syspath_prepend("/srv/My Projects/arm")
    assert clean("at /srv/My Projects/arm/pkg/env.py:3") == "at pkg/env.py:3"


@given(st.text(st.characters(), max_size=600))
def test_clean_text_is_one_short_line_of_utf8(text):
    line = clean(text)
    assert len(line.encode().decode()) <= 400 and len(line.splitlines()) <= 1


def test_suggestions():
    assert suggestion("cartpole-v1", ["CartPole-v1", "Taxi-v4"]) == " Did you mean CartPole-v1?"
    assert suggestion("zzz", ["CartPole-v1"]) == ""
