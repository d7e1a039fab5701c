"""A small policy network in torch, which learns from batches and acts as plain arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from envaudit.core.errors import DataError
from envaudit.offline.batches.batch import SampleBatch, log_probabilities, pick
from envaudit.worker.apis import Space
from envaudit.worker.failures import Unusable
from envaudit.worker.policy import arrays_of, flatten, layout_of, width_of

WIDTH, MINIBATCH = 64, 256


class Network:
    def __init__(self, observations: Space, actions: Space, learning_rate: float) -> None:
        self._observed, self._acted = layout_of(observations) or {}, layout_of(actions) or {}
        if not self._observed or self._acted.get("kind") in (None, "parts"):
            raise Unusable(f"its {'action' if self._observed else 'observation'} space cannot be learned")
        self._inputs = width_of(self._observed)
        outputs = width_of(self._acted)
        sizes = (self._inputs, WIDTH, WIDTH, outputs)
        self._layers = [torch.nn.Linear(*pair) for pair in zip(sizes, sizes[1:])]
        self._log_std, self._bounds = torch.nn.Parameter(torch.zeros(outputs)), {}
        if self._acted["kind"] == "numbers":
            low, high = (np.ravel(end).astype(np.float32) for end in actions.limits())
            self._bounds = {"low": low, "high": high}
        parameters = [self._log_std, *(tensor for layer in self._layers for tensor in layer.parameters())]
        self._optimiser = torch.optim.Adam(parameters, learning_rate)

    def arrays(self) -> dict[str, Any]:
        about = {"observation": self._observed, "action": self._acted, "activation": "Tanh"}
        layers = [(layer.weight.detach().numpy().copy(), layer.bias.detach().numpy().copy()) for layer in self._layers]
        more = {**self._bounds, "log_std": self._log_std.detach().numpy().copy()} if self._bounds else {}
        return arrays_of(about, layers, **more)

    def learn(self, rows: SampleBatch, clones: bool) -> float:
        """Cloning takes a step for each minibatch; policy gradient one for the whole. Returns the mean loss."""
        inputs, actions, masks = self._tensors(rows)
        parts = torch.randperm(rows.count).split(MINIBATCH) if clones else [slice(None)]
        losses = []
        for part in parts:
            logs = self._log_probabilities(inputs[part], actions[part], None if masks is None else masks[part])
            loss = -(logs if clones else logs * _gradient_weights(rows, logs.detach())).mean()
            if not math.isfinite(loss.item()):
                raise DataError(
                    "the loss is not finite: a batch holds NaN or infinity, or an action that its mask forbids"
                )
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            losses.append(loss.item())
        return sum(losses) / len(losses)

    def _tensors(self, rows: SampleBatch) -> tuple[Any, Any, Any]:
        observations, width = rows["obs"], len(self._acted.get("sizes") or self._log_std)
        try:
            is_flat = isinstance(observations, np.ndarray) and observations.dtype.kind == "f" and observations.ndim == 2
            flat = observations
            if not is_flat:
                flat = [flatten(self._observed, pick(observations, row)) for row in range(rows.count)]
            inputs = np.array(flat, np.float32).reshape(rows.count, self._inputs)
            actions = np.array(rows["actions"], np.float32).reshape(rows.count, width) - self._acted.get("starts", 0)
            if "sizes" in self._acted and not ((actions >= 0) & (actions < self._acted["sizes"])).all():
                raise ValueError("an action is outside its space")
        except (ValueError, LookupError, TypeError) as error:
            raise DataError(f"a batch does not fit the environment's spaces: {error}") from error
        masks = None
        if isinstance(observations, dict) and "sizes" in self._acted:
            given = np.asarray(observations.get("action_mask", ()))
            if given.shape == (rows.count, len(self._log_std)):
                masks = torch.tensor(given > 0)
        return torch.tensor(inputs), torch.tensor(actions).float(), masks

    def _log_probabilities(self, values: Any, actions: Any, masks: Any) -> Any:
        """As `ArrayPolicy.log_probability` has them."""
        for number, layer in enumerate(self._layers):
            values = layer(torch.tanh(values) if number else values)
        if self._acted["kind"] == "flags":
            return -torch.nn.functional.softplus(torch.where(actions > 0, -values, values)).sum(1)
        if self._acted["kind"] == "choices":
            parts = (values if masks is None else values.masked_fill(~masks, -math.inf)).split(self._acted["sizes"], 1)
            chosen = actions.long().split(1, 1)
            return sum(part.log_softmax(1).gather(1, choice)[:, 0] for part, choice in zip(parts, chosen))
        scores = (actions - values) / self._log_std.exp()
        low, high = (torch.tensor(self._bounds[name]) for name in ("low", "high"))
        sides = (actions >= high).float() - (actions <= low).float()
        density = -(scores**2 + math.log(2 * math.pi)) / 2 - self._log_std
        return torch.where(sides != 0, torch.special.log_ndtr(-sides * scores), density).sum(1)


def _gradient_weights(rows: SampleBatch, logs: Any) -> Any:
    """Standardised advantages. An action counts less once the policy finds it less likely than the one that took it."""
    advantages = torch.tensor(rows["advantages"].astype(np.float32).reshape(rows.count))
    if rows.count > 1 and advantages.std() > 0:
        advantages = (advantages - advantages.mean()) / advantages.std()
    logged = log_probabilities(rows)
    return advantages if logged is None else advantages * (logs - torch.tensor(logged).float()).clamp(max=0).exp()
