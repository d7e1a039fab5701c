"""A policy's value: from a data set by importance sampling, and by playing it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from envaudit.core.errors import EnvauditError, UsageError
from envaudit.core.frames import pack
from envaudit.offline.batches import estimators
from envaudit.offline.batches.batch import Batch, SampleBatch, log_probabilities, pick
from envaudit.offline.batches.episodes import join_episodes
from envaudit.offline.batches.estimators import WEIGHTED_METHODS, Estimate, log_ratios, mean_return
from envaudit.offline.batches.reader import JsonReader
from envaudit.offline.collecting import play
from envaudit.offline.folder import load_about
from envaudit.offline.in_stack.acting import ProbabilitiesJob
from envaudit.offline.options import DataOptions
from envaudit.offline.replaying import with_recorded_target
from envaudit.offline.results import Evaluation, Missing
from envaudit.runs.plan import one_subject
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session
from envaudit.stacks.spec import own_interpreter, parse_stack
from envaudit.trajectory import tags
from envaudit.trajectory.encoding import action_encoder

_JOB_BYTES = 16 << 20


def evaluate(options: DataOptions, reader: JsonReader, progress: Progress) -> Evaluation:
    """Values are discounted returns. `return` is the plain one, which only simulation measures."""
    methods = options.methods or ("is", "wis")
    found: dict[str, Estimate | Missing] = {"return": Missing("simulation was not asked for")}
    notes: list[str] = []
    if set(WEIGHTED_METHODS) & set(methods):
        if len(options.policies) != 1:
            raise UsageError("is and wis need one --policy")
        episodes = _weighted_episodes(options, reader, progress, notes)
        estimates = estimators.importance_sampling(episodes, options.gamma)
        if reason := estimators.lack_of_coverage(episodes):
            notes.append(reason)
            for name in WEIGHTED_METHODS:
                estimates[name] = replace(estimates[name], value=None, low=None, high=None)
        found.update({name: estimate for name, estimate in estimates.items() if name in ("behaviour", *methods)})
    if "simulation" in methods:
        found.update(_simulated(with_recorded_target(options, load_about(reader.files)), progress, notes))
    return Evaluation(options.gamma, found, notes)


def _weighted_episodes(
    options: DataOptions, reader: JsonReader, progress: Progress, notes: list[str]
) -> list[tuple[Any, Any]]:
    ((wanted, spelling),) = options.by_id.items()
    unfinished, policies, found, is_certain = 0, set(), [], True

    def finished() -> Iterator[SampleBatch]:
        nonlocal unfinished
        for episode in join_episodes(reader, ("obs", "actions", "rewards", "action_prob", "action_logp")):
            policies.add(episode.policy)
            if len(policies) > 1 and not wanted:
                raise UsageError(f"the data has several policies; choose one with --policy {episode.policy}=POLICY")
            if wanted not in ("", episode.policy):
                continue
            if episode.is_whole:
                yield episode.batch
            else:
                unfinished += 1

    with Session(options, progress.say) as session:
        stack = session.open(parse_stack(options.stack[0]) if options.stack else own_interpreter())
        for chunk, body in _in_jobs(finished()):
            is_certain = is_certain and not any(log_probabilities(rows).any() for rows in chunk)
            source = session.policy(stack, spelling)
            assert source is not None
            reply = session.ask(stack, ProbabilitiesJob(source, options.greedy), body, "policy")
            if reply.failure:
                raise EnvauditError(reply.failure.message)
            for rows, logs in zip(chunk, reply.facts.logs, strict=True):
                found.append((rows["rewards"], log_ratios(rows, logs)))
    if wanted and wanted not in policies:
        raise UsageError(f"the data has no policy {wanted}; it has {', '.join(sorted(policies))}")
    if unfinished:
        notes.append(f"{unfinished} episodes without an end, or with gaps, are left out")
    if reader.skipped_lines:
        notes.append(f"{reader.skipped_lines} lines could not be read")
    if is_certain and not options.greedy:
        notes.append("every logged action was certain, so the data says nothing of others: the estimates are biased")
    extremes = {reward for rewards, _ in found for reward in (rewards.min(), rewards.max())}
    if "wis-rllib" in options.methods and len(extremes) == 1:
        notes.append("all rewards are equal, so the weights of wis-rllib cancel, and it cannot tell policies apart")
    return found


def _in_jobs(episodes: Iterator[SampleBatch]) -> Iterator[tuple[list[SampleBatch], bytes]]:
    chunk, body, encode = [], bytearray(), action_encoder().encode
    for rows in episodes:
        estimators.require_weighable(rows)
        chunk.append(rows)
        pairs = (encode((pick(rows["obs"], row), pick(rows["actions"], row))) for row in range(rows.count))
        body += pack(tags.LIST, b"".join(pairs))
        if len(body) >= _JOB_BYTES:
            yield chunk, bytes(body)
            chunk, body = [], bytearray()
    if chunk:
        yield chunk, bytes(body)


def _simulated(options: DataOptions, progress: Progress, notes: list[str]) -> dict[str, Estimate]:
    with Session(options, progress.say) as session:
        episodes = play(session, one_subject(session)[0])
        played = [(_return(batch, options.gamma), _return(batch, 1), ended) for batch, ended, _ in episodes]
    values, returns, ended = zip(*played, strict=True)
    if cut := ended.count(False):
        notes.append(f"{cut} simulated episodes were cut before their end, and count as they were")
    return {"simulation": mean_return(values), "return": mean_return(returns)}


def _return(batch: Batch, gamma: float) -> float:
    """Of all agents, each discounted by its own steps."""
    pieces = [piece for rows in batch.policy_batches.values() for piece in rows.split_by_episode()]
    return float(sum(piece["rewards"] @ gamma ** np.arange(piece.count) for piece in pieces))
