"""Rolls a target out in its stack, and turns each episode into a batch."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from envaudit import __version__
from envaudit.core.errors import EnvauditError
from envaudit.core.text import now
from envaudit.offline.batches.batch import Batch
from envaudit.offline.batches.files import ABOUT
from envaudit.offline.batches.lines import pack
from envaudit.offline.batches.recording import PACKED, batch_of
from envaudit.offline.batches.writer import JsonWriter
from envaudit.offline.folder import about_text, claim_for_data
from envaudit.offline.in_stack.acting import Collected, CollectJob, read_logs
from envaudit.offline.options import DEFAULT_EPISODES, DataOptions
from envaudit.runs.plan import one_subject
from envaudit.runs.progress import Progress
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import agent_patterns
from envaudit.trajectory.record import read_trajectories

_MOST_IN_A_JOB, _JOB_STEPS = 200, 10_000


def play(session: Session[DataOptions], subject: Subject) -> Iterator[tuple[Batch, bool, Collected]]:
    """Each episode, whether it ended, and what the worker said of the environment. Episode n has the seed + n."""
    options, first_id, steps = session.options, secrets.randbits(48), 0
    sources = {name: session.policy(subject.stack, spelling) for name, spelling in options.by_id.items()}
    count = options.episodes or (None if options.steps else DEFAULT_EPISODES)
    agents = agent_patterns(options.agents)
    played = 0
    while played != count:
        size = min(_MOST_IN_A_JOB, count - played) if count else _MOST_IN_A_JOB
        seeds = tuple(range(options.seed + played, options.seed + played + size))
        enough_steps = min(_JOB_STEPS, options.steps - steps) if options.steps else _JOB_STEPS
        is_first = not steps
        job = CollectJob(seeds, sources, agents, options.episode_steps, options.greedy, is_first, enough_steps)
        reply = session.run(subject, job, 1)
        facts = reply.facts
        trajectories = [episode for episode in read_trajectories(reply.journal) if episode.complete]
        for episode, logs in zip(trajectories, read_logs(reply.journal), strict=False):
            batch = batch_of(episode, facts.api, first_id + episode.seed, dict(facts.policies), logs)
            if not episode.endings and (last := len(episode.actions)) < options.episode_steps:
                session.say(f"The episode of seed {episode.seed} fills 1 GB, and is cut at step {last:,}")
            yield batch, bool(episode.endings), facts
            if (steps := steps + batch.count) >= (options.steps or float("inf")):
                return
        if reply.failure:
            seed = seeds[min(len(trajectories), len(seeds) - 1)]
            raise EnvauditError(f"{subject.target.id} stopped at seed {seed}: {reply.failure.message}")
        played += len(trajectories)  # a worker stops once it has enough steps, or its journal is full


def collect(options: DataOptions, folder: Path, progress: Progress) -> None:
    pack(None)  # says at once if the extra is missing
    with (
        claim_for_data(folder, "data collect") as held,
        Session(options, progress.say) as session,
        JsonWriter(folder, packed_columns=PACKED) as writer,
    ):
        subject, listing = one_subject(session)
        for batch, _, facts in play(session, subject):
            if not writer.files:
                target = {"target": subject.target.id, "kwargs": subject.target.kwargs, "imports": options.imports}
                how = {"policies": options.policies, "agents": options.agents, "greedy": options.greedy}
                environment = {"api": facts.api, "declared": facts.declared, "spaces": facts.spaces}
                environment.update({"env_spec": facts.spec} if facts.spec else {})
                about = {"envaudit": __version__, "started": now(), **target, **how, "stack": listing.describe()}
                held.write(ABOUT, about_text({**about, **environment}))
            writer.write(batch)
