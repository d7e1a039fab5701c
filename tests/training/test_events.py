import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logbook import event, record, scalar, write_log
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_tensor_proto
from tensorboardX import SummaryWriter

from envaudit.core.errors import UsageError
from envaudit.training.events import masked
from envaudit.training.logs import read_logs


def read(place):
    (log,) = read_logs([place])
    return log


def points(log, tag="a"):
    return list(zip(log.series[tag].steps.tolist(), log.series[tag].values.tolist(), strict=True))


def test_the_checksum_of_the_standards_example():
    assert masked(b"123456789") == 0xC78AB0E5


def test_it_reads_what_tensorboard_reads_without_sampling(tmp_path):
    rng = np.random.default_rng(0)
    with SummaryWriter(str(tmp_path)) as writer:
        writer.add_text("note", "no scalar")
        writer.add_histogram("weights", rng.normal(size=9))
        for step in range(10_100):
            writer.add_scalar("reward" if step % 200 else "rare one", rng.normal() * (step % 7), step // 2)
    theirs, ours = EventAccumulator(str(tmp_path), {"scalars": 0}).Reload(), read(tmp_path)
    assert sorted(ours.series) == sorted(theirs.Tags()["scalars"]) and not ours.damage
    for tag, series in ours.series.items():
        found = list(zip(series.times, series.steps, series.values, strict=True))
        assert found == [(each.wall_time, each.step, each.value) for each in theirs.Scalars(tag)]


def test_tensors_of_one_number_are_scalars(tmp_path):
    def tensor(tag, step, value, plugin=""):
        about = {"metadata": {"plugin_data": {"plugin_name": plugin}}} if plugin else {}
        return event(step=step, summary={"value": [{"tag": tag, "tensor": make_tensor_proto(value), **about}]})

    values = [
        np.float32(1.5),
        np.float64(0.1),
        np.int64(2**40),
        np.array([[3]], np.int32),
        np.float16(0.5),
        np.float32(0),
    ]
    records = [tensor("a", step, value, "scalars" * (step == 0)) for step, value in enumerate(values)]
    others = [
        tensor("text", 0, "x", "text"),
        tensor("row", 0, np.ones(2)),
        tensor("h", 0, 1.0, "hparams"),
        tensor("h", 1, 1.0),
    ]
    log = read(write_log(tmp_path, *records, *others))
    assert list(log.series) == ["a"] and points(log) == list(enumerate([1.5, 0.1, 2**40, 3, 0.5, 0]))


def test_a_restart_replaces_the_overlap_whatever_the_files_are_called(tmp_path):
    write_log(tmp_path, *(scalar("a", n, 1) for n in range(6)), scalar("b", 9, 1), name="z.tfevents")
    write_log(tmp_path, *(scalar("a", n, 2) for n in (3, 4, 4)), name="a.tfevents", time=2000)
    log = read(tmp_path)
    assert points(log) == [(0, 1), (1, 1), (2, 1), (3, 2), (4, 2), (4, 2)]
    assert (log.replaced_points, points(log, "b")) == (3, [(9, 1)])


def test_a_session_start_drops_later_steps(tmp_path):
    start = event(step=1, session_log={"status": "START"})
    assert points(read(write_log(tmp_path, *(scalar("a", n, 1) for n in range(3)), start, scalar("a", 1, 2)))) == [
        (0, 1),
        (1, 2),
    ]


def test_nested_folders_are_runs_of_their_own(tmp_path):
    for name in ("x[1]", "x[1]/summaries", "y/z"):
        write_log(tmp_path / name, scalar("a", 0, 1))
    (tmp_path / "y" / "loop").symlink_to(tmp_path)
    logs = read_logs([tmp_path, tmp_path / "y" / "z"])
    assert [str(log.path.relative_to(tmp_path)) for log in logs] == ["x[1]", "x[1]/summaries", "y/z"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match="holds no TensorBoard log"):
        read(tmp_path / "empty")


RECORDS = [scalar("a", n + 1, n + 1) for n in range(8)]
SIZE = len(RECORDS[0])


@settings(max_examples=60)
@given(st.integers(0, SIZE * 8 - 1), st.integers(1, 255))
def test_a_wrong_byte_costs_one_record_and_is_located(tmp_path_factory, place, flip):
    data, file = bytearray(b"".join(RECORDS)), tmp_path_factory.mktemp("log") / "tfevents"
    data[place] ^= flip
    file.write_bytes(data)
    log, lost = read(file), place // SIZE
    assert [step for step, _ in points(log)] == [n + 1 for n in range(8) if n != lost]
    assert [(each.offset, each.lost_bytes) for each in log.damage] == [(lost * SIZE, SIZE)]


@pytest.mark.parametrize("kept", [1, 11, 12, SIZE - 1])
def test_a_file_that_is_still_being_written(kept, tmp_path):
    log = read(write_log(tmp_path, *RECORDS[:7], RECORDS[7][:kept]))
    assert len(points(log)) == 7 and "cut off" in log.damage[0].reason


def test_what_follows_a_cut_record_a_hole_or_a_foreign_record_is_kept(tmp_path):
    log = read(
        write_log(tmp_path, RECORDS[0][:20], RECORDS[1], bytes(200_000), RECORDS[2], record(b"\xff"), RECORDS[3])
    )
    assert points(log) == [(2, 2), (3, 3), (4, 4)] and log.damaged_places == 3
