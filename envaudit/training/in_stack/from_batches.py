"""Learns one policy or several from logged, live or mixed batches, by policy gradient or behaviour cloning."""

from __future__ import annotations

import itertools
import math
import os
import random
import secrets
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from envaudit.core.errors import DataError, EnvauditError
from envaudit.core.protocol import EPISODE_STEPS, POLICY_FILE
from envaudit.core.text import slug
from envaudit.offline.batches import estimators
from envaudit.offline.batches.batch import DEFAULT_POLICY, Batch, MultiAgentBatch, SampleBatch, log_probabilities, pick
from envaudit.offline.batches.episodes import batch_of_agents, group_episodes
from envaudit.offline.batches.postprocessing import postprocess
from envaudit.offline.batches.reader import SAMPLER, JsonReader, MixedInput
from envaudit.offline.batches.recording import PACKED, batch_of
from envaudit.offline.batches.writer import JsonWriter
from envaudit.offline.in_stack.acting import play_episode, policies_of
from envaudit.training.in_stack.train import Trained, TrainJob
from envaudit.worker.apis import Adapter, Space
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Phase
from envaudit.worker.making import EnvBuilder
from envaudit.worker.policy import ArrayPolicy, arrays_of, flatten, layout_of, width_of

try:
    import torch
    from torch.utils.tensorboard import SummaryWriter
except ImportError as error:
    raise Unusable(
        f"this interpreter cannot train ({error}); install torch, tensorboard and lz4, or give a --stack"
    ) from error

SHUFFLE_BUFFER = 16
WIDTH, MINIBATCH = 64, 256
RECENT_EPISODES, SIMULATED_EPISODES, ESTIMATED_EPISODES = 20, 2, 50


def train(job: TrainJob, phase: Phase[Trained], launch_seconds: float, imports_started: float) -> None:
    builder = EnvBuilder(phase, time.perf_counter)
    started = time.perf_counter()
    startup = {"launch": launch_seconds, "imports": started - imports_started}
    env = builder.make()
    startup["make"] = time.perf_counter() - started
    try:
        with closing(SummaryWriter(job.folder)) as log:
            learner = _Learner(job, env, log)
            for name, seconds in {**startup, "total": time.time() - job.launched}.items():
                log.add_scalar(f"startup/{name}_seconds", seconds, 0)
            learner.run()
    except EnvauditError as error:
        raise Unusable(str(error)) from error
    phase.report(Trained(warnings=tuple(learner.warnings())))


class _Learner:
    def __init__(self, job: TrainJob, env: Adapter, log: Any) -> None:
        assert job.batches is not None
        self._job, self._plan, self._env, self._log = job, job.batches, env, log
        torch.manual_seed(job.seed)
        self._policies, spaces = policies_of(env, self._plan.agents), env.all_spaces()
        rate = self._plan.learning_rate or (0.003 if self._plan.algorithm == "bc" else 0.01)
        self._networks = {name: Network(*spaces[agent], rate) for agent, name in self._policies.items()}
        self._seeds, self._first_id = itertools.count(job.seed << 24), secrets.randbits(48)
        self._returns: deque[tuple[float, int]] = deque(maxlen=RECENT_EPISODES)
        self._logged: deque[tuple[str, SampleBatch]] = deque(maxlen=ESTIMATED_EPISODES)
        self._readers: list[JsonReader] = []
        self._trained: set[str] = set()
        self._uncovered: dict[str, str | None] = {}
        sources = {SAMPLER if files is None else self._source(files).__next__: weight for files, weight in job.inputs}
        self._input = MixedInput(sources, self._sample, job.seed)
        self._refresh()

    def _refresh(self) -> None:
        self._acting = {name: ArrayPolicy(network.arrays()) for name, network in self._networks.items()}

    def _source(self, files: list[str]) -> Iterator[Batch]:
        """Pass after pass, through a shuffle buffer. Each use of an episode has an id of its own, for the output."""
        self._readers.append(reader := JsonReader(files))
        rng, buffer = random.Random(self._job.seed), []
        for number in itertools.count():
            rng.shuffle(reader.files)
            for agents in group_episodes(reader):
                buffer.append(self._fitted(batch_of_agents(agents)))
                if number == 0:
                    self._logged += [(self._name_of(agent.policy), agent.batch) for agent in agents if agent.is_whole]
                if len(buffer) >= SHUFFLE_BUFFER:
                    yield buffer.pop(rng.randrange(len(buffer)))

    def _name_of(self, policy: str) -> str:
        return next(iter(self._networks)) if policy == DEFAULT_POLICY and len(self._networks) == 1 else policy

    def _fitted(self, batch: Batch) -> Batch:
        parts, ids = {}, defaultdict[Any, int](lambda: secrets.randbits(48))
        for policy, rows in batch.policy_batches.items():
            name = self._name_of(policy)
            if name not in self._networks:
                raise DataError(f"the data has the policy {name}; --agents gives only {', '.join(self._networks)}")
            if missing := [column for column in ("obs", "actions") if column not in rows]:
                raise DataError(f"the column {missing[0]} is missing, or cannot be decoded")
            old = rows["eps_id"].tolist() if "eps_id" in rows else [None] * rows.count
            parts[name] = SampleBatch({**rows, "eps_id": [ids[episode] for episode in old]})
        return parts[DEFAULT_POLICY] if list(parts) == [DEFAULT_POLICY] else MultiAgentBatch(parts, batch.count)

    def _sample(self) -> Batch:
        seed = next(self._seeds)
        trajectory, logs = play_episode(self._env, seed, self._policies, self._acting, EPISODE_STEPS)
        batch = batch_of(trajectory, self._env.api, self._first_id + seed, self._policies, logs)
        total = sum(float(rows["rewards"].sum()) for rows in batch.policy_batches.values())
        if trajectory.endings:
            self._returns.append((total, batch.count))
        return batch

    def run(self) -> None:
        plan, steps, output = self._plan, 0, self._job.output
        with JsonWriter(output or "logdir", self._job.folder, self._job.seed, packed_columns=PACKED) as writer:
            while steps < self._job.total_steps:
                began, parts, first = time.perf_counter(), defaultdict(list), steps
                while steps < min(first + plan.batch_size, self._job.total_steps):
                    batch = self._with_advantages(self._input.next(), needed=bool(output) or plan.algorithm == "pg")
                    if output:
                        writer.write(batch)
                    for name, rows in batch.policy_batches.items():
                        parts[name].append(_for_learning(rows))
                    steps += batch.count
                    self._env.watch.beat()  # logged batches are progress too
                collected = time.perf_counter()
                for name, batches in parts.items():
                    loss = self._networks[name].learn(SampleBatch.concat(batches), plan.algorithm == "bc")
                    self._write("train/loss", name, loss, steps)
                    self._trained.add(name)
                self._refresh()
                ended = time.perf_counter()
                times = {"collection_seconds": collected - began, "learning_seconds": ended - collected}
                for name, value in {**times, "steps_per_second": (steps - first) / (ended - began)}.items():
                    self._log.add_scalar(f"envaudit/{name}", value, steps)
                self._evaluate(steps)
        for name in self._trained:
            file = POLICY_FILE if name == DEFAULT_POLICY else POLICY_FILE.replace(".", f"-{slug(name)}.")
            np.savez(os.path.join(self._job.folder, file), **self._networks[name].arrays())

    def _with_advantages(self, batch: Batch, needed: bool) -> Batch:
        has = all("advantages" in rows and "value_targets" in rows for rows in batch.policy_batches.values())
        return postprocess(batch, self._plan.gamma) if self._plan.postprocess or (needed and not has) else batch

    def _write(self, tag: str, policy: str, value: float, steps: int) -> None:
        self._log.add_scalar(tag if policy == DEFAULT_POLICY else f"{tag}/{policy}", value, steps)

    def _evaluate(self, steps: int) -> None:
        methods = self._plan.evaluate
        if "simulation" in methods:
            for _ in range(SIMULATED_EPISODES):
                self._sample()
        for tag, values in zip(("ep_rew_mean", "ep_len_mean"), zip(*self._returns)):
            self._log.add_scalar(f"rollout/{tag}", statistics.fmean(values), steps)
        if set(estimators.WEIGHTED_METHODS).isdisjoint(methods):
            return
        for name in {name for name, _ in self._logged}:
            episodes = [self._weighted(name, rows) for policy, rows in self._logged if policy == name]
            found = estimators.importance_sampling(episodes, self._plan.gamma, resamples=0)
            means = {method: found[method].value for method in ("behaviour", *methods) if method in found}
            self._uncovered[name] = estimators.lack_of_coverage(episodes)
            if self._uncovered[name]:
                means.update(dict.fromkeys(means.keys() & estimators.WEIGHTED_METHODS))
            for method, value in {**means, "effective_episodes": found["is"].effective_episodes}.items():
                self._write(f"off_policy/{method}", name, np.nan if value is None else value, steps)

    def _weighted(self, name: str, rows: SampleBatch) -> tuple[Any, Any]:
        estimators.require_weighable(rows)
        policy = self._acting[name]
        pairs = ((pick(rows["obs"], step), pick(rows["actions"], step)) for step in range(rows.count))
        logs = [policy.log_probability(observation, action) for observation, action in pairs]
        return rows["rewards"], estimators.log_ratios(rows, logs)

    def warnings(self) -> list[str]:
        idle = [name for name in self._networks if name not in self._trained]
        skipped = [reader.skipped_lines for reader in self._readers if reader.skipped_lines]
        return [
            *(f"the policy {name} got no batch, and was not saved" for name in idle),
            *filter(None, self._uncovered.values()),
            *(f"skipped {count} lines; `envaudit data info` locates them" for count in skipped),
        ]


def _for_learning(rows: SampleBatch) -> SampleBatch:
    logged = log_probabilities(rows)
    kept = {name: rows[name] for name in ("obs", "actions", "advantages") if name in rows}
    return SampleBatch(kept if logged is None else {**kept, "action_logp": logged})


class Network:
    """A small policy network in torch, which learns from batches and acts as plain arrays."""

    def __init__(self, observations: Space, actions: Space, learning_rate: float) -> None:
        self._observed, self._acted = layout_of(observations) or {}, layout_of(actions) or {}
        if not self._observed or self._acted.get("kind") in (None, "parts"):
            raise Unusable(f"its {'action' if self._observed else 'observation'} space cannot be learned")
        self._inputs, outputs = width_of(self._observed), width_of(self._acted)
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
                cause = "a batch holds NaN or infinity, or an action that its mask forbids"
                raise DataError(f"the loss is not finite: {cause}")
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
