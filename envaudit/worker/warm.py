"""Imports the phases into a warm interpreter, so that no child has to."""

import numpy.random  # noqa: F401 (numpy 2 imports it late)

from envaudit.worker.phases import check, notes, perf, probe, rollout  # noqa: F401
