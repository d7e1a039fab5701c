"""Episodes in Minari's storage. The columns that Minari has no place for travel in its infos."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage, is_image_space
from minari.serialization import deserialize_space

from envaudit.core.errors import DataError
from envaudit.offline.batches.batch import Batch, SampleBatch, length_of, mapped, objects, pick, stacked
from envaudit.offline.batches.episodes import End, Episode, end_of, find_gaps, join_episodes, split_at
from envaudit.offline.batches.lines import pack, unpack
from envaudit.offline.batches.recording import PACKED
from envaudit.offline.batches.writer import JsonWriter
from envaudit.offline.in_stack.convert import Converted
from envaudit.trajectory.encoding import Encoder

_COLUMNS, _PACKED, _ABOUT = "rllib_columns", "rllib_packed", "envaudit_about"
_MINARIS = ("obs", "new_obs", "actions", "rewards", "terminateds", "truncateds")


def write(batches: Iterable[Batch], folder: str, name: str, about: dict[str, Any]) -> Converted:
    data = Path(folder, "data")
    storage, episodes, steps, split = None, 0, 0, 0
    for episode in join_episodes(map(_single, batches)):
        buffers = _buffers(episode, episodes)
        if storage is None:
            known = about.get("spaces") or [None, None]
            observed, acted = (
                deserialize_space(stored) if stored else _space_of(column)
                for stored, column in zip(known, (buffers[0].observations, buffers[0].actions))
            )
            storage = MinariStorage.new(data, observed, acted, data_format="hdf5", jpeg_encoding=False)
        storage.update_episodes(buffers)
        episodes, steps = episodes + len(buffers), steps + episode.batch.count
        split += len(buffers) > 1
    assert storage is not None
    own = {"env_spec": spec} if (spec := about.get("env_spec")) else {}
    metadata = {**own, **about.pop("minari", {}), "dataset_id": name, "minari_version": minari.__version__}
    file = data / "metadata.json"
    file.write_text(json.dumps({**metadata, **json.loads(file.read_text()), _ABOUT: json.dumps(about)}))
    return Converted(episodes=episodes, steps=steps, split_episodes=split)


def _single(batch: Batch) -> SampleBatch:
    if len(batch.policy_batches) != 1:
        raise DataError("Minari has no place for several policies")
    (rows,) = batch.policy_batches.values()
    if len(set(rows.get("agent_index", ()))) > 1:
        raise DataError("Minari has no place for several agents")
    if missing := [name for name in _MINARIS[:4] if name not in rows]:
        raise DataError(f"Minari needs the column {missing[0]}, which is missing or cannot be decoded")
    return rows


def _buffers(episode: Episode, first_number: int) -> list[Any]:
    """Minari takes each observation for the outcome of the step before, so rows are split wherever it is not."""
    observed = SampleBatch({name: episode.batch[name] for name in ("obs", "new_obs")})
    gaps = sorted({*episode.gaps, *find_gaps(observed, is_single=True)} - {0})
    return [
        _buffer(rows, first_number + place, has_start=place == 0 and 0 not in episode.gaps)
        for place, rows in enumerate(split_at(episode.batch, gaps))
    ]


def _buffer(rows: SampleBatch, number: int, has_start: bool) -> Any:
    observations = mapped(lambda before, after: np.concatenate([before, after[-1:]]), rows["obs"], rows["new_obs"])
    encode = Encoder().encode
    follows = encode(pick(observations, slice(1, None))) == encode(rows["new_obs"])
    extras = {name: rows[name] for name in rows if name not in _MINARIS or (name == "new_obs" and not follows)}
    end, ends = end_of(rows), rows.ends
    terminations = rows.get("terminateds", ends & (end is not End.TRUNCATED))
    truncations = rows.get("truncateds", ends & (end is End.TRUNCATED))
    if end is End.OPEN:  # readers that lay episodes end to end find the borders by the flags, so Minari marks a cut
        if "truncateds" in rows or "dones" not in rows:
            extras["truncateds"] = truncations
        truncations = np.arange(rows.count) == rows.count - 1
    infos: dict[str, Any] = {}
    if "infos" in rows and "reset_infos" in rows:
        infos = _numeric(stacked([rows["reset_infos"][0], *rows["infos"]])) or {}
    arrays = {name: column for name, column in extras.items() if _numeric(column) is column and "/" not in name}
    others = {name: column for name, column in extras.items() if name not in arrays}
    infos.update({_COLUMNS: arrays, _PACKED: np.frombuffer(pack(others).encode(), np.uint8)})
    seed, options = (rows[name][0] if has_start and name in rows else None for name in ("seed", "reset_options"))
    return EpisodeBuffer(
        id=number,
        seed=None if seed is None else int(seed),
        options=options,
        observations=_with_lists(observations),
        actions=_with_lists(rows["actions"]),
        rewards=rows["rewards"],
        terminations=terminations,
        truncations=truncations,
        infos=infos,
    )


def _numeric(column: Any) -> Any:
    """The parts of a column that are arrays of numbers; None if it has none."""
    if isinstance(column, dict):
        parts = {key: _numeric(part) for key, part in column.items() if isinstance(key, str) and "/" not in key}
        return {key: part for key, part in parts.items() if part is not None} or None
    return column if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" else None


def _with_lists(column: Any) -> Any:
    """Minari takes text as lists."""
    return mapped(lambda array: array if array.dtype.kind in "biuf" else array.tolist(), column)


def _space_of(column: Any) -> Any:
    """For data that does not name its spaces: the widest that its dtypes allow."""
    if isinstance(column, dict):
        return spaces.Dict({key: _space_of(part) for key, part in column.items()})
    if isinstance(column, tuple):
        return spaces.Tuple(map(_space_of, column))
    if isinstance(column, list):
        if not all(isinstance(text, str) for text in column):
            raise DataError("Minari cannot store observations or actions whose rows differ in shape")
        return spaces.Text(1 << 16, min_length=0, charset="".join(map(chr, range(32, 127))))
    bounds = {"f": (-np.inf, np.inf), "b": (0, 1)}.get(column.dtype.kind)
    low, high = bounds or (np.iinfo(column.dtype).min, np.iinfo(column.dtype).max)
    return spaces.Box(low, high, column.shape[1:], column.dtype)


def read(source: str, folder: str) -> Converted:
    storage = MinariStorage.read(Path(source, "data"))
    steps, numbers = 0, range(storage.total_episodes)
    first_id = secrets.randbits(48)  # so that two data sets can be read together
    with JsonWriter(folder, packed_columns=PACKED) as writer:
        episodes = zip(storage.get_episodes(numbers), storage.get_episode_metadata(numbers))
        for number, (episode, facts) in enumerate(episodes):
            writer.write(batch := _batch(first_id + number, episode, facts))
            steps += batch.count
    metadata = json.loads(Path(source, "data", "metadata.json").read_text())
    about = json.loads(metadata.pop(_ABOUT, "{}"))
    if metadata.get("jpeg_encoding", True) and _has_images(storage.observation_space):
        about["is_lossy"] = True
    with contextlib.suppress(KeyError, TypeError, ValueError):
        about.setdefault("spaces", [json.loads(metadata[f"{name}_space"]) for name in ("observation", "action")])
        spec = json.loads(metadata["env_spec"])
        about.setdefault("target", spec["id"])
        about.setdefault("wrappers", [wrapper["name"] for wrapper in spec.get("additional_wrappers", ())])
        about.setdefault("kwargs", {**spec["kwargs"], "max_episode_steps": spec["max_episode_steps"]})
    return Converted(episodes=len(numbers), steps=steps, about=json.dumps({**about, "minari": metadata}))


def _has_images(space: Any) -> bool:
    parts = getattr(space, "spaces", ())
    return bool(is_image_space(space)) or any(map(_has_images, parts.values() if isinstance(parts, dict) else parts))


def _batch(number: int, episode: dict[str, Any], facts: dict[str, Any]) -> SampleBatch:
    def as_arrays(column: Any) -> Any:
        return mapped(lambda part: objects(part) if isinstance(part, list) else part, column)

    observations = as_arrays(episode["observations"])
    infos = dict(episode.get("infos") or {})
    count = len(episode["rewards"])
    if length_of(observations) != count + 1:
        raise DataError(f"episode {episode['id']} does not have one observation more than it has steps")
    columns = {"obs": pick(observations, slice(-1)), "new_obs": pick(observations, slice(1, None))}
    columns.update(actions=as_arrays(episode["actions"]), rewards=episode["rewards"])
    flags = {"terminateds": episode["terminations"], "truncateds": episode["truncations"]}
    if _PACKED in infos:
        extras = {**infos.get(_COLUMNS, {}), **unpack(infos[_PACKED].tobytes().decode())}
        return SampleBatch({**columns, **({} if "dones" in extras else flags), **extras})
    columns.update(flags, eps_id=[number] * count, t=np.arange(count))
    if facts.get("options"):  # a seed alone would not start the episode as it was
        columns["reset_options"] = objects([facts["options"], *[None] * (count - 1)])
    if isinstance(seed := facts.get("seed"), (int, np.integer)):
        columns["seed"] = [int(seed)] * count
    if (length := length_of(infos := as_arrays(infos))) in (count, count + 1):
        rows = [pick(infos, step) for step in range(length or 0)]
        columns["infos"] = objects(rows[-count:])
        if length != count:
            columns["reset_infos"] = objects([rows[0], *[None] * (count - 1)])
    elif infos:
        columns["episode_infos"] = objects([infos, *[None] * (count - 1)])
    return SampleBatch(columns)
