import pytest
from harness import audit

from envaudit.cli.request import load_config, over
from envaudit.core.errors import UsageError

CLEAN = 'targets = ["CartPole-v1"]\nphases = ["probe", "check"]\nexit-zero = true\n'


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("envaudit.toml", CLEAN.encode()),
        ("envaudit.toml", CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("envaudit.toml", CLEAN.encode("utf-16")),
        ("envaudit.toml", b'Targets = "CartPole-v1"\nPHASES = "Probe, check"\nexit_zero = true'),
        ("envaudit.toml", f"[tool.envaudit]\n{CLEAN}".encode()),
        ("pyproject.toml", f"[project]\nname = 'x'\n[tool.envaudit]\n{CLEAN}".encode()),
    ],
)
def test_variants_read_the_same(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert load_config(tmp_path).top == {"targets": ["CartPole-v1"], "phases": ["probe", "check"], "exit_zero": True}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"timout = 3", "Did you mean timeout"),
        (b"limit = true", "must be a number"),
        (b"resume = true", "give it on the command line"),
        (b"[record]\nepisodes = 3", "`envaudit record` has no option 'episodes'"),
        (b"[data]\nepisodes = 3", r"only the tables \[data.collect\]"),
        (b"[recrod]\nfps = 3", "Did you mean record"),
        (b"[data.collect]\nepisodes = 1.5", "episodes must be a number"),
        (b"import = 'a'\nimports = 'b'", "twice"),
        (b"shard = '1/2'", "only a part"),
        ("\nlimit =\N{NO-BREAK SPACE}3".encode(), r"line 2.*'limit =\\xa03'"),
        (b"limit = ", "not valid TOML"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"# caf\xe9", "not UTF-8"),
        (b"#" * 5_000_000, "larger than"),
    ],
    ids=range(14),
)
def test_mistakes_are_named(tmp_path, data, words):
    (tmp_path / "envaudit.toml").write_bytes(data)
    with pytest.raises(UsageError, match=words):
        load_config(tmp_path)


def test_the_command_line_wins(tmp_path):
    (tmp_path / "envaudit.toml").write_text(CLEAN)
    run = audit("--phases", "probe", cwd=tmp_path)
    assert run.rows["CartPole-v1"]["phases"] == ["probe"]


def test_a_stored_address_counts_only_with_ray():
    assert over({"address": "head:1"}, {}) == {}
    assert over({"address": "head:1"}, {"executor": "ray"})["address"] == "head:1"
    assert "address" not in over({"address": "head:1", "executor": "ray"}, {"executor": "local"})
