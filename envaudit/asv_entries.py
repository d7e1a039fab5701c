"""The functions behind `benchmarks/`. asv starts a process for each call; the plugin says which stack is meant."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv_runner.benchmarks.mark import SkipNotImplemented

from envaudit.audit.options import Options
from envaudit.audit.runner import run_audit
from envaudit.audit.writer import Listener
from envaudit.core.jobs import Failure
from envaudit.core.measurement import IMPORT, INSTRUCTIONS, PEAK, STEP
from envaudit.core.text import slug
from envaudit.history.asv_benchmarks import ENTRIES, FAILURES, FRAME_TIME, OF_TRAINING, VERSION, failures_of, parameter
from envaudit.history.batch import LEAST_ROUNDS
from envaudit.recorder.options import RecordOptions
from envaudit.recorder.runner import record_grid
from envaudit.runs.costs.counting import count
from envaudit.runs.costs.timing import FIRST_PARENTS, CostSampler, import_sample, own_workload
from envaudit.runs.folder import TRAINING
from envaudit.runs.plan import list_targets, warmed
from envaudit.runs.session import Session, Subject
from envaudit.runs.settings import Settings
from envaudit.stacks.spec import parse_stack
from envaudit.training.options import DAY_SECONDS, Checks, TrainOptions
from envaudit.training.results import load_training
from envaudit.training.runner import Trainer

REQUEST_VARIABLE = "ENVAUDIT_ASV_REQUEST"
_GRID = {"copies": 16, "seconds": 1, "workers": 1}
_TRIES = 5
"""asv cannot pair two commits' samples, so each is the best of so many processes, which a busy moment moves least."""


def entry(name: str) -> Callable[[str], Any]:
    """A `track_` function of asv's, with the environments of the config as its parameter."""
    if REQUEST_VARIABLE not in os.environ:
        raise RuntimeError('these benchmarks need "environment_type": "envaudit" and its plugin in asv.conf.json')
    about, request = ENTRIES[name], json.loads(os.environ[REQUEST_VARIABLE])
    asked = request["options"]
    cases = {
        parameter(target, kwargs): (target, kwargs)
        for target in asked.get("train" if name in OF_TRAINING else "record" if name == FRAME_TIME else "targets", ())
        for kwargs in asked.get("kwargs") or [{}]
    }

    def track(environment: str) -> Any:
        os.chdir(request["folder"])
        target, kwargs = cases[environment]
        chosen = {**asked, "targets": [target], "kwargs": [kwargs]}
        if name in OF_TRAINING:
            return _trained({**chosen, "timeout": DAY_SECONDS}, name, Path(request["scratch"], slug(environment)))
        if name == FRAME_TIME:
            return _recorded(RecordOptions.from_json({**chosen, **_GRID}))
        options = Options.from_json(chosen)
        value = _failures(options, name) if about.unit == FAILURES else _sample(options, name)
        if value is None and name == "probe" and not request["is_family"]:
            return 1  # a family's releases differ in their ids, but an author's environment should be there
        if value is None:  # an error would make `asv continuous` give up; a count says that it is broken
            raise SkipNotImplemented(f"{environment} cannot be measured at this commit")
        return {"samples": [value], "number": 1} if about.unit == "seconds" else value

    track.__name__ = about.function
    vars(track).update(params=[list(cases)], param_names=["environment"], unit=about.unit, version=VERSION)
    vars(track).update(pretty_name=about.title, pretty_source=about.line, timeout=DAY_SECONDS, skip_benchmark=not cases)
    vars(track).update(rounds=LEAST_ROUNDS if about.unit == "seconds" and name not in (*OF_TRAINING, FRAME_TIME) else 1)
    return track


def _subject(session: Session[Settings]) -> Subject | None:
    (name,), (kwargs,) = session.options.targets, session.options.kwargs
    listing = list_targets(session, session.open(parse_stack(session.options.stack[0])), [name], tolerant=True)
    found = listing.found[name][:1]
    return Subject(listing.stack, replace(found[0], kwargs=kwargs), slug(name)) if found else None


def _failures(options: Options, phase: str) -> int | None:
    with Session(options, Listener().say) as session:
        if _subject(session) is None:
            return None
    with tempfile.TemporaryDirectory() as folder:
        return failures_of(run_audit(replace(options, phases=(phase,)), Path(folder), False, Listener()).rows[0], phase)


def _sample(options: Options, name: str) -> float | None:
    with Session(options, Listener().say) as session:
        subject = _subject(session)
        if subject is None:
            return None
        if name == IMPORT:
            return import_sample(session, subject)
        workload = own_workload(session, warmed(session, [subject])[0])
        if isinstance(workload, Failure):
            return None
        if name in INSTRUCTIONS.values():
            return count(session, workload).measurements()[name].value
        sampler = CostSampler(session, [workload], FIRST_PARENTS[:1])
        sampler.add_rounds([STEP if name == PEAK else name], _TRIES)
        return min(sampler.measurements(0)[name].samples, default=None)


def _recorded(options: RecordOptions) -> dict[str, Any]:
    samples = []
    with Session(options, Listener().say) as session:
        if _subject(session) is None:
            raise SkipNotImplemented(f"this commit does not have {options.targets[0]}")
    for _ in range(_TRIES):
        with tempfile.TemporaryDirectory() as folder:
            samples.append(record_grid(options, Path(folder), Listener().say)[0].video.seconds_a_frame)
    return {"samples": samples, "number": 1}


def _trained(asked: dict[str, Any], name: str, folder: Path) -> dict[str, Any]:
    """The three entries share one training, which the plugin forgets when it checks a commit out."""
    options, say = TrainOptions.from_json(asked), Listener().say
    if not ((folder / TRAINING).is_file() and load_training(folder).meta["finished"]):
        with Session(options, say) as session:
            if _subject(session) is None:
                raise SkipNotImplemented(f"this commit does not have {options.targets[0]}")
        shutil.rmtree(folder, ignore_errors=True)
        with closing(Trainer(options, Checks(), parse_stack(options.stack[0]), folder, say)) as trainer:
            for seed in options.protocol["seeds"]:
                trainer.train(seed)
    training = load_training(folder)
    measurement = training.measurement(name)
    if measurement.samples:
        return {"samples": list(measurement.samples), "number": 1}
    if failure := next((trial.failure for trial in training.trials if trial.failure), None):
        sys.exit(f"the training failed: {failure}")
    if training.threshold is None:
        raise SkipNotImplemented("the environment has no reward threshold")
    sys.exit(measurement.missing)  # a failure to asv; a skip would let one that no longer learns pass
