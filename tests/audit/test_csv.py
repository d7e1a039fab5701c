import csv
import io

import pytest

from envaudit.audit.report_files import COLUMNS, csv_line
from envaudit.audit.rows import Finding, Row, Verdict
from envaudit.core.target import Description, UpstreamCheck

MADE = Description(api="gymnasium")


def line(**fields):
    row = Row(**{"id": "Arm-v0", "slug": "arm-v0", "stack": "core", "group": "", "runtime": "venv", **fields})
    (cells,) = csv.DictReader(io.StringIO(csv_line(row)), COLUMNS)
    return cells


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({}, "identical"),
        ({"check": UpstreamCheck("fail")}, "check_failed"),
        ({"check": UpstreamCheck("timeout")}, "timeout"),
        ({"check": UpstreamCheck("fail"), "findings": (Finding(Verdict.LEAKY, "x", "replay"),)}, "leaky"),
        ({"description": MADE, "findings": (Finding(Verdict.CRASHED, "x", "gen"),)}, "check_failed"),
        ({"findings": (Finding(Verdict.CRASHED, "x", "probe"),)}, "not run: make failed (x)"),
        ({"not_run": "needs arguments (TypeError)", "needs_arguments": True}, "not run: needs arguments"),
        ({"not_run": "dependency not installed (jax)"}, "not run: dependency not installed (jax)"),
    ],
)
def test_status(fields, status):
    assert line(**fields)["status"] == status


def test_text_stays_text_and_nothing_is_estimated():
    cells = line(id='=SUM(1,"2")\n')
    assert (cells["id"], cells["steps_per_second"]) == ('\'=SUM(1,"2")\n', "not measured")
