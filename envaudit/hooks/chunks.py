"""A policy predicts K actions, and only the first k are executed. These take arrays and tensors alike."""

from __future__ import annotations

import operator
from typing import Any


def first_actions(actions: Any, length: int, width: int) -> Any:
    """From (K, width) or (batch, K, width), the first `length` actions."""
    shape = tuple(actions.shape)
    if len(shape) not in (2, 3) or shape[-1] != width:
        raise ValueError(f"the actions have the shape {shape}, not (K, {width}) or (batch, K, {width})")
    require_length(length, shape[-2])
    return actions[..., :length, :]


def first_tokens(tokens: Any, actions: Any, length: int, width: int) -> Any:
    """The tokens of the first `length` of these predicted actions: `width` for each, one action after another."""
    first_actions(actions, length, width)
    shape, wanted = tuple(tokens.shape), (*actions.shape[:-2], actions.shape[-2] * width)
    if shape != wanted:
        raise ValueError(f"the tokens have the shape {shape}, but actions of {tuple(actions.shape)} need {wanted}")
    return tokens[..., : length * width]


def require_length(length: int, predicted: int) -> None:
    if isinstance(length, bool) or not 1 <= operator.index(length) <= predicted:
        raise ValueError(
            f"the chunk length must be from 1 to the {predicted} actions that were predicted, not {length}"
        )
