import json
import zipfile
from collections import Counter

import numpy as np
import pytest
from harness import same, samples

from envaudit.core.errors import UsageError
from envaudit.offline import JsonReader, JsonWriter, MixedInput, MultiAgentBatch, SampleBatch
from envaudit.offline.batches import files, lines
from envaudit.offline.batches.episodes import batch_of_agents, group_episodes
from envaudit.offline.batches.lines import to_line
from envaudit.offline.contents import contents_of


def numbered(number):
    return SampleBatch({"actions": [number] * 3, "obs": np.full(3, number, np.float32)})


def line(number):
    return to_line(numbered(number), ["obs"]) + "\n"


def numbers(batches):
    return [int(batch["actions"][0]) for batch in batches]


@pytest.mark.parametrize("place", ["{}", "file://{}", "logdir"])
def test_no_file_before_the_first_write_and_one_after_two(place, tmp_path):
    with JsonWriter(place.format(tmp_path), log_dir=tmp_path) as writer:
        assert not list(tmp_path.iterdir())
        writer.write(numbered(0))
        writer.write(numbered(1))
        assert len(list(tmp_path.glob("output-*_worker-0_0.json"))) == len(list(tmp_path.iterdir())) == 1
        assert numbers(JsonReader(tmp_path)) == [0, 1]  # before it is closed


def test_rollover_and_an_exact_round_trip(tmp_path):
    with JsonWriter(tmp_path, max_file_bytes=1000) as writer:
        for number in range(100):
            writer.write(numbered(number))
    for file in writer.files[:-1]:
        assert file.stat().st_size >= 1000 > file.stat().st_size - len(file.read_bytes().splitlines(True)[-1])
    batches = list(JsonReader(f"{tmp_path}/*.json"))
    assert len(writer.files) > 10 and len(batches) == 100 and all(same(b, numbered(n)) for n, b in enumerate(batches))


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("limit", ["MAX_LINE_BYTES", "MAX_UNPACKED_BYTES", None])
def test_a_batch_too_large_for_a_line_takes_several_and_is_read_whole(limit, agents, tmp_path, monkeypatch):
    steps = np.tile(np.arange(50), agents)
    pictures = np.random.default_rng(0).integers(256, size=(len(steps), 20, 20), dtype=np.uint8)
    columns = {"obs": {"picture": pictures}, "t": steps, "terminateds": steps == 49, "eps_id": [1] * len(steps)}
    rows = SampleBatch({**columns, "agent_index": np.repeat(range(agents), 50), "infos": [{"a": 1}] * len(steps)})
    if limit:
        monkeypatch.setattr(lines, limit, 10_000)
    with JsonWriter(tmp_path) as writer:
        writer.write(rows if agents == 1 else MultiAgentBatch({"shared": rows}, 50))
    found = contents_of(JsonReader(tmp_path))
    assert (found.steps, found.episodes, found.unfinished_episodes) == (50, 1, 0)
    assert (found.lines > 1) == bool(limit)
    (episode,) = group_episodes(JsonReader(tmp_path))
    assert same(*batch_of_agents(episode).policy_batches.values(), rows)


def test_a_single_step_that_no_line_holds_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 10)
    with JsonWriter(tmp_path) as writer, pytest.raises(UsageError, match="cannot be divided"):
        writer.write(numbered(0))


def test_two_writers_never_collide(tmp_path):
    with JsonWriter(tmp_path, max_file_bytes=1) as one, JsonWriter(tmp_path, max_file_bytes=1) as other:
        for number in range(20):
            (one, other)[number % 2].write(numbered(number))
    assert sorted(numbers(JsonReader(tmp_path))) == list(range(20))


def test_nested_and_multi_agent_columns(tmp_path):
    rows = SampleBatch(
        {
            "obs": {"a": np.eye(2), "b": (np.ones(2, np.int8),)},
            "rewards": [np.nan, 1],
            "infos": [{"x": np.float32(1)}, {}],
            "eps_id": ["e", "e"],
        }
    )
    with JsonWriter(tmp_path, packed_columns=()) as writer:
        writer.write(MultiAgentBatch({"p": rows}, 7))
    (batch,) = JsonReader(tmp_path)
    assert batch.count == 7 and same(batch.policy_batches["p"], rows)


def test_empty_files_blank_lines_uris_zips_and_other_encodings(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "f 1").write_text(f"\n \n{line(0)}{line(1)}".rstrip(), "utf-8-sig", newline="\r\n")
    (tmp_path / "f2").write_text(line(2), "utf-16")
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("z.json", line(3))
        archive.writestr("__MACOSX/._z.json", "junk")
    reader = JsonReader([tmp_path / "empty", (tmp_path / "f 1").as_uri(), tmp_path / "f2", tmp_path / "z.zip"])
    assert (numbers(reader), reader.skipped_lines, len(list(tmp_path.iterdir()))) == ([0, 1, 2, 3], 0, 4)
    (tmp_path / "z.json").write_text(line(3))
    assert numbers(JsonReader(tmp_path)) == [3]


def test_joined_files_may_each_have_a_byte_order_mark(tmp_path):
    (tmp_path / "f").write_bytes(b"".join(f"\n{line(number)}".encode("utf-8-sig") for number in range(2)))
    reader = JsonReader(tmp_path / "f")
    assert (numbers(reader), reader.skipped_lines) == ([0, 1], 0)


def test_corrupt_lines_are_counted_once_and_located(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 5000)
    uneven = json.dumps({"type": "SampleBatch", "actions": [1], "rewards": [1, 2]})
    wordy = json.dumps({"type": "SampleBatch", "rewards": ["one"]})
    bad = ["{..corrupt", "[" * 3000, '{"type": "Other"}', uneven, wordy, "x" * 9000]
    (tmp_path / "f.json").write_text(
        "".join(f"{line(n)}{text}\n" for n, text in enumerate(bad)) + line(6).replace("BCJN", "AAAA")
    )
    reader = JsonReader(tmp_path)
    assert numbers(reader) == numbers(reader) == list(range(7))
    assert [(each.line, each.column) for each in reader.problems] == [
        *((n, None) for n in range(2, 13, 2)),
        (13, "obs"),
    ]
    assert (reader.skipped_lines, reader.skipped_columns) == (6, 1)


@pytest.mark.parametrize(
    ("text", "words"), [("", "it is empty"), ("\n" * 100, "it is empty"), ("{", "line 1: it is not JSON")]
)
def test_nothing_readable_is_an_error(text, words, tmp_path):
    (tmp_path / "f.json").write_text(text)
    reader = JsonReader(tmp_path)
    for read in (reader.next, reader.next, lambda: list(reader)):
        with pytest.raises(ValueError, match=words):
            read()


def test_the_endless_sampler_is_seeded_and_loses_nothing(tmp_path):
    for start in (0, 10):
        (tmp_path / f"{start}.json").write_text("".join(map(line, range(start, start + 10))))

    def drawn(**options):
        reader = JsonReader(tmp_path, **options)
        return numbers(reader.next() for _ in range(200))

    assert Counter(drawn()) == dict.fromkeys(range(20), 10)
    assert drawn(seed=1, shuffle_buffer=5) == drawn(seed=1, shuffle_buffer=5) != drawn(seed=2, shuffle_buffer=5)
    assert all(abs(count - 10) <= 1 for count in Counter(drawn(shuffle_buffer=5)).values())


def test_mixed_input_keeps_its_shares(tmp_path):
    (tmp_path / "f.json").write_text(line(0))
    mixed = MixedInput({tmp_path: 0.7, "sampler": 0.2, (lambda: numbered(2)): 0.1}, lambda: numbered(1))
    shares = Counter(numbers(mixed.next() for _ in range(2000)))
    assert [shares[n] / 2000 for n in range(3)] == pytest.approx([0.7, 0.2, 0.1], abs=0.03)


@pytest.mark.parametrize(
    ("name", "steps", "episodes", "reward", "observed"),
    [
        ("cartpole-small", 102, 3, 102, 4.115139),
        ("cartpole-2020-packed", 4200, 22, 4200, -1607.239899),
        ("cartpole-2019-arrow", 101, 4, 101, 0),
        ("pendulum-small", 40, 1, -306.374727, -21.966430),
        ("made-multiagent", 55, 3, 98, None),
    ],
)
def test_rllibs_own_files(name, steps, episodes, reward, observed):
    reader = JsonReader(samples("rllib") / f"{name}.json")
    found = contents_of(reader)
    assert (found.steps, found.episodes, found.reward_sum, found.skipped_lines) == (
        steps,
        episodes,
        pytest.approx(reward),
        0,
    )
    assert observed is None or sum(b["obs"].sum(dtype=float) for b in reader if "obs" in b) == pytest.approx(observed)


def test_rllibs_kinds_of_array():
    (batch,), x = JsonReader(samples("rllib") / "made-array-kinds.json"), np.arange(24, dtype=np.float32).reshape(4, 6)
    kinds = {
        "c": x,
        "f": x,
        "nc": x[:, ::2],
        "be": x,
        "dct": {"p": x, "q": (x, x)},
        "b": np.ones(4, bool),
        "tp": np.zeros((4, 2, 3)),
    }
    assert same(batch, {**kinds, "obj": np.array([{"a": np.float32(1)}] * 4), "actions": np.arange(4)})
