"""What the command line is given in secret reaches the environment, and nothing that is stored or printed."""

import json
import os
import shlex
import sys

import pytest
from harness import envaudit

from envaudit.core.secrets import revealed
from envaudit.runs.scrubbing import restored, scrubbed_json, storable, storable_words

SECRET = "hunter2-0f9e8d7c"
KWARGS, ONLY_THE_KEY = json.dumps({"api_key": SECRET, "has_key": "brass"}), json.dumps({"api_key": SECRET})
LOCKED = f"""import gymnasium
def make(api_key, has_key):
    assert api_key == {SECRET[::-1]!r}[::-1]
    return gymnasium.make("CartPole-v1")
"""


@pytest.fixture
def call(tmp_path):
    """Runs a command in a home folder, and looks at all that it has printed and written."""
    (tmp_path / "locked.py").write_text(LOCKED)
    variables = {"HOME": str(tmp_path), "XDG_CACHE_HOME": os.path.expanduser("~/.cache")}

    def call(*arguments, **more):
        outcome = envaudit(*arguments, cwd=tmp_path, variables={**variables, **more})
        stored = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".pyc"]
        texts = {"stdout": outcome.stdout, "stderr": outcome.stderr}
        texts.update({path: path.read_bytes().decode(errors="replace") for path in stored})
        assert not [name for name, text in texts.items() if SECRET in text or str(tmp_path) in text]
        return outcome

    return call


def test_an_audit_is_resumed_with_the_secret_given_again(call, tmp_path):
    where = ("--out", tmp_path / "out")
    first = call("audit", "locked:make", "--kwargs", KWARGS, "--phases", "probe", "--path", tmp_path, *where)
    assert first.status == 0 and first.rows["locked:make"]["kwargs"]["has_key"] == "brass"
    missing = call("audit", "--resume", *where)
    assert missing.status == 2 and "ENVAUDIT_SECRET_API_KEY" in missing.stderr
    assert call("audit", "--resume", "--kwargs", ONLY_THE_KEY, *where).status == 0


def test_a_pin_is_verified_with_the_secret_given_again(call):
    assert call("pin", "locked:make", "--kwargs", KWARGS, "--steps", 3).status == 0
    missing = call("verify")
    assert missing.status == 2 and "ENVAUDIT_SECRET_API_KEY" in missing.stderr
    assert call("verify", "--kwargs", ONLY_THE_KEY, "--out", "out").status == 0


def test_a_training_command_gets_its_token_and_does_not_store_it(call, tmp_path):
    script = "import os, sys; print(sys.argv[2], len(sys.argv[2]), os.getcwd())"
    command = ("python", "-c", script, "--token", SECRET)
    outcome = call("train", "CartPole-v1", "--stack", sys.executable, "--seeds", 1, "--out", "out", "--", *command)
    assert (outcome.out / "seeds/0/output.txt").read_text() == f"${{ENVAUDIT_SECRET_TOKEN}} {len(SECRET)} ~\n"


def test_a_mistake_in_the_command_line_does_not_quote_a_credential(call):
    outcome = call("doctor", f"https://me:{SECRET}@example.org/a.whl")
    assert outcome.status == 2 and "example.org" in outcome.stderr


def test_stored_options_come_back_as_they_were(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    options = {
        "stack": [f"pkg @ https://me:{SECRET}@example.org/a.whl", "/home/someone/project", "/home/someone-else"],
        "kwargs": [{"map": "/home/someone/maps/a", "literal": "~/b"}],
    }
    text = json.dumps(storable(options))
    assert SECRET not in text and "/home/someone/" not in text
    assert revealed(restored(json.loads(text))) == options


def test_the_secrets_among_a_commands_words_are_hidden_and_the_rest_stays():
    plain = "env A=1 python train.py --has-key brass --max-token 5 --lr=0.1 --token --verbose"
    assert shlex.join(storable_words(plain.split())) == plain
    words = [
        "env",
        "WANDB_API_KEY=s3cr3t-a",
        "python",
        "--api-key",
        "s3cr3t-b",
        "--password=s3cr3t-c",
        "ftp://me:s3cr3t-d@host",
    ]
    assert "s3cr3t" not in " ".join(storable_words(words))


def test_scrubbed_json_is_still_json():
    storable({"password": "4711"})
    text = json.dumps({"steps": 4711, "detail": 'with 4711 at "https://host/?token=abcd"'})
    scrubbed = json.loads(scrubbed_json(text))
    assert scrubbed["steps"] == 4711 and "4711" not in scrubbed["detail"] and "abcd" not in scrubbed["detail"]
