import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core import secrets
from envaudit.core.errors import UsageError
from envaudit.core.secrets import concealed, revealed, scrubbed
from envaudit.core.text import clean, one_line


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_values", {})
    monkeypatch.setattr(secrets, "_sought", {})


@pytest.mark.parametrize(
    "name",
    ["api_key", "apiKey", "X-Api-Key", "token", "hf_token", "secret", "client_secret", "db_password", "OPENAI_KEY"],
)
def test_a_value_named_like_a_secret_is_concealed_at_any_depth(name):
    given_ = {"size": 3, "server": [{name: "FAKE-value-1"}]}
    stored = json.dumps(concealed(given_))
    assert "FAKE" not in stored and revealed(json.loads(stored)) == given_
    assert "FAKE" not in clean(ValueError("refused 'FAKE-value-1'"))


def test_ordinary_arguments_stay_readable():
    ordinary = {
        "has_key": True,
        "key": "red",
        "obs_key": "pixels",
        "use_token": False,
        "max_token": 5,
        "token": None,
        "pad_token": "<pad>",
        "secret_rooms": "many",
        "tokenizer": "gpt2",
        "url": "ssh://git@example.org/a@v1",
    }
    assert concealed(ordinary) == ordinary


def test_two_secrets_of_one_name_stay_apart():
    first, second, again = (concealed({"token": text}) for text in ("FAKE-one", "FAKE-two", "FAKE-one"))
    assert first == again != second and revealed([first, second]) == [{"token": "FAKE-one"}, {"token": "FAKE-two"}]


def test_a_stored_marker_takes_its_value_from_the_caller(monkeypatch):
    stored = {"api_key": "${ENVAUDIT_SECRET_API_KEY}", "password": "${ENVAUDIT_SECRET_PASSWORD_JSON}"}
    with pytest.raises(UsageError, match="set the variable ENVAUDIT_SECRET_API_KEY"):
        revealed(stored)
    monkeypatch.setenv("ENVAUDIT_SECRET_API_KEY", "FAKE-key")
    monkeypatch.setenv("ENVAUDIT_SECRET_PASSWORD_JSON", "1234")
    assert revealed(stored) == {"api_key": "FAKE-key", "password": 1234}


def test_a_marker_takes_its_value_to_another_process():
    code = "import pickle, sys; from envaudit.core.secrets import *; print(revealed(pickle.load(sys.stdin.buffer)))"
    sent = pickle.dumps(concealed({"token": "FAKE-one"}))
    assert b"FAKE-one" in subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True).stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a@http://me:FAKE@pw@example.org/a.whl", "a@http://****@example.org/a.whl"),
        ("https://FAKE@example.org/a.git@v1", "https://****@example.org/a.git@v1"),
        ("https://example.org/a?x=1&access_token=FAKE#b", "https://example.org/a?x=1&access_token=****#b"),
        ("log: '/srv/ada/runs/1.log' in /srv/ada.", "log: '~/runs/1.log' in ~."),
        ("/srv/adam/x, /other/srv/ada/x, /srv/ada.old", None),
    ],
)
def test_text_loses_credentials_and_the_home_path(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/srv/ada")
    assert one_line(text) == (expected or text)


def test_an_argument_below_the_home_folder_is_stored_without_it_and_means_the_readers(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/ada")
    stored = json.dumps(concealed({"maps": ["/srv/ada/maps", "/srv/adam", "~/as-it-is"]}))
    monkeypatch.setenv("HOME", "/srv/bob")
    assert revealed(json.loads(stored)) == {"maps": ["/srv/bob/maps", "/srv/adam", "~/as-it-is"]}


@given(st.text(max_size=80))
def test_scrubbing_twice_changes_nothing(text):
    once = scrubbed(f"https://{text}@example.org/?token={text}")
    assert scrubbed(once) == once
