import importlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from envaudit.audit.reproducers.literals import actions_source, field_source
from envaudit.trajectory.encoding import action_encoder

DTYPES = st.sampled_from(["int8", "int64", "uint64", "float16", "float32", "float64", "bool"]).map(np.dtype)
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3))
LEAVES = st.none() | st.integers() | st.floats() | st.text() | DTYPES.flatmap(arrays.from_dtype) | ARRAYS
ACTIONS = st.recursive(
    LEAVES, lambda inner: st.tuples(inner, inner) | st.dictionaries(st.text(), inner, max_size=2), max_leaves=4
)
ALIKE = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=5)).map(list)


@given(st.lists(ACTIONS, max_size=4) | ALIKE)
def test_actions_read_back_with_their_types(actions):
    encoded = list(map(action_encoder().encode, actions))
    read_back = eval(actions_source(encoded), {"np": np, "importlib": importlib})
    assert list(map(action_encoder().encode, read_back)) == encoded


@pytest.mark.parametrize(
    ("field", "source", "is_whole"),
    [
        ("reward", 'result["reward"]', True),
        ('info["a.b"][0].force', 'result["info"]["a.b"][0].force', True),
        ('info["at"].<arguments>[0]', 'result["info"]["at"]', False),
        ("info[exit()]", 'result["info"]', False),
        ("info.x; exit()", 'result["info"]', False),
        ("info.x # y", 'result["info"]', False),
    ],
)
def test_a_field_never_becomes_code(field, source, is_whole):
    assert field_source(field) == (source, is_whole)
