import json
from pathlib import Path

from envaudit.audit.rows import Verdict
from envaudit.core.secrets import publishable
from envaudit.training.results import Training, Trial


def test_a_record_loses_its_secrets_and_home_folders_at_any_depth():
    trial = Trial(0, f"key 8f3a-of-a-record refused in {Path.home()}/run and /Users/ann/run")
    meta = {"stack": {"name": "https://ann:hunter2-of-a-stack@example.org/a.whl"}}
    found = publishable([trial, Training(Path.home(), meta, "A-v0", {"api_key": "8f3a-of-a-record", "has_key": "yes"})])
    assert found[0].failure == f"key {found[1].kwargs['api_key']} refused in ~/run and ~/run"
    assert "8f3a" not in repr(found) and "hunter2" not in repr(found)
    assert (found[1].kwargs["has_key"], found[1].folder) == ("yes", Path.home())


def test_what_only_looks_like_a_secret_or_a_home_stays():
    record = {"packages": {"google-auth": "2.1.0"}, "url": "https://example.org/home/page", "verdict": Verdict.LEAKY}
    found = publishable(record)
    assert json.dumps(found) == json.dumps(record) and found["verdict"] is Verdict.LEAKY
