from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core.codec import from_json, optional, to_json
from envaudit.core.measurement import Measurement


class Colour(StrEnum):
    RED = "red"
    BLUE = "blue"


class Point(NamedTuple):
    step: int
    colour: Colour


@dataclass(frozen=True)
class Leaf:
    name: str
    share: float | None = None


@dataclass(frozen=True)
class Tree:
    leaves: tuple[Leaf, ...] = ()
    by_seed: dict[int, list[Point]] = field(default_factory=dict)
    pair: tuple[int, str] | None = None
    either: Leaf | str = ""
    colours: frozenset[Colour] = frozenset()
    path: Path | None = None
    anything: Any = None
    note: str | None = optional(None)


leaves = st.builds(Leaf, st.text(), st.none() | st.floats(allow_nan=False))
trees = st.builds(
    Tree,
    st.lists(leaves, max_size=3).map(tuple),
    st.dictionaries(st.integers(), st.lists(st.builds(Point, st.integers(), st.sampled_from(Colour)), max_size=2)),
    st.none() | st.tuples(st.integers(), st.text()),
    leaves | st.text(),
    st.frozensets(st.sampled_from(Colour)),
    st.sampled_from([None, Path("a/b")]),
    st.lists(st.booleans(), max_size=2),
    st.none() | st.text(),
)


@given(trees)
def test_a_record_comes_back_from_its_text(tree):
    assert repr(from_json(Tree, json.loads(json.dumps(to_json(tree)))).by_seed) == repr(tree.by_seed)
    assert from_json(Tree, json.loads(json.dumps(to_json(tree)))) == tree


def test_unknown_keys_are_passed_over_and_missing_ones_take_their_default():
    assert from_json(Tree, {"leaves": [{"name": "a", "later": 1}], "later": 2}) == Tree((Leaf("a"),))


def test_an_optional_field_is_stored_only_when_it_is_set():
    assert "note" not in to_json(Tree())
    assert to_json(Tree(note=""))["note"] == ""


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"leaves": [{"name": 3}]}, "leaves: name: found int in place of str"),
        ({"leaves": "ab"}, "leaves: found str in place of"),
        ({"leaves": None}, "leaves: found NoneType in place of"),
        ({"leaves": [{}]}, "'name'"),
        ({"pair": [1]}, "pair: found 1 values in place of 2"),
        ([], "found list in place of dict"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_its_place(data, message):
    with pytest.raises(TypeError, match=message):
        from_json(Tree, data)


def test_a_record_may_be_stored_in_a_form_of_its_own():
    taken, missing = Measurement("s", True, (1.0, 4.0, 2.0)), Measurement(missing="it crashed")
    assert to_json(taken) == {"value": 2.0, "unit": "s", "better": "higher", "samples": [1.0, 4.0, 2.0], "spread": 3.0}
    assert to_json(missing) == {"missing": "it crashed"}
    assert from_json(list[Measurement], to_json([taken, missing])) == [taken, missing]
