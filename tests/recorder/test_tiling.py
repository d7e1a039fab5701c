"""Also run inside the GPU family's stack, by tests/slow/test_record.py, so it imports nothing of the harness."""

import functools

import numpy as np
import pytest

from envaudit.core.errors import UsageError
from envaudit.offline.batches.reader import JsonReader
from envaudit.recorder import GridRecorder, Tiler, fit_layout
from envaudit.recorder.library.painting import render_text
from envaudit.recorder.library.video import find_programs


def cases():
    rng = np.random.default_rng(0)
    yield fit_layout(64, aspect=160 / 210), [(250, 160), (214, 160)] + [(210, 160)] * 62, rng
    for count in (1, 2, 5, 7, 11):
        yield fit_layout(count, (2 * rng.integers(40, 90), 96)), rng.integers(1, 150, (count, 2)).tolist(), rng


def batch_of(sizes, rng):
    return rng.integers(256, size=(len(sizes), *np.max(sizes, axis=0), 3), dtype=np.uint8)


def by_area(frame, height, width):
    """Exactly: each line is repeated until the output's lines are whole blocks, and counts as often as it is in one."""

    def shares(lines, wanted):
        blocks = np.arange(lines).repeat(wanted).reshape(wanted, lines)
        return np.array([np.bincount(block, minlength=lines) for block in blocks]) / lines

    down, across = shares(frame.shape[0], height), shares(frame.shape[1], width)
    return np.einsum("yh,hwc,xw->yxc", down, frame, across, optimize=True)


def test_a_tile_is_the_area_average_of_its_true_frame_and_the_rest_is_black():
    for layout, sizes, rng in cases():
        frames = batch_of(sizes, rng)
        picture = Tiler(layout).tile(frames, sizes).copy()
        for tile, (height, width) in enumerate(sizes):
            left, top, across, down = layout.box(tile)
            shown = picture[top : top + down, left : left + across]
            if tile < 12:
                assert np.abs(shown - by_area(frames[tile, :height, :width], down, across)).max() < 3.5
            shown[:] = 0
        assert not picture.any()


def test_flat_colours_stay_exact_and_sizes_can_change():
    tiler, frames = Tiler(fit_layout(2, (64, 32))), np.zeros((2, 50, 50, 3), np.uint8)
    for height, width in ((50, 50), (7, 33), (1, 1)):
        frames[:], frames[:, :height, :width] = 9, (255, 1, 128)
        assert (tiler.tile(frames, [(height, width)] * 2) == (255, 1, 128)).all()


def test_64_games_leave_the_bottom_corners_blank():
    layout = fit_layout(64, aspect=160 / 210)
    assert [layout.box(tile) for tile in (0, 59, 60, 63)] == [
        (left, top, 160, 180) for left, top in ((0, 0), (1760, 720), (640, 900), (1120, 900))
    ]


def test_every_count_gets_tiles_that_are_apart_and_inside():
    for count in (*range(1, 130), 1024):
        layout = fit_layout(count, aspect=1.5)
        boxes = list(map(layout.box, range(count)))
        assert len(set(boxes)) == count
        assert all(x >= 0 and y >= 0 and x + w <= 1920 and y + h <= 1080 for x, y, w, h in boxes)
    with pytest.raises(UsageError, match="do not fit"):
        fit_layout(100, (32, 32))


def test_each_character_has_a_shape_of_its_own():
    assert len({render_text(chr(code), 1).tobytes() for code in range(32, 127)}) == 95
    assert (render_text("\xe9\u4e2d\n", 1) == render_text("e??", 1)).all()


def torch_on(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return torch


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_gives_the_bytes_of_numpy(device):
    torch = torch_on(device)
    for layout, sizes, rng in cases():
        frames = batch_of(sizes, rng)
        on_device = Tiler(layout).tile(torch.from_numpy(frames).to(device), sizes)
        assert (on_device == Tiler(layout).tile(frames, sizes)).all()


@pytest.mark.skipif(not find_programs(), reason="there is no ffmpeg")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_video_is_the_same_from_loggers_and_from_a_tensor_on_any_device(device, tmp_path):
    torch, frames = torch_on(device), batch_of([(30, 40)] * 3, np.random.default_rng(1))
    ways = [{"device": "numpy"}, {"device": device}, {"frames": torch.from_numpy(frames).to(device)}]
    for number, way in enumerate(ways):
        with GridRecorder("abc", tmp_path / str(number), (30, 40), size=(320, 256), **way) as recorder:
            for tile, frame in enumerate(frames):
                recorder.logger(tile).show(frame)
            recorder.capture(3)
        assert recorder.result["video"]["device"].startswith(way.get("device", device))
    assert len({(tmp_path / str(number) / "video.mp4").read_bytes() for number in range(3)}) == 1


@pytest.mark.skipif(not find_programs(), reason="there is no ffmpeg")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_logger_keeps_tensors_of_any_device_as_data(device, tmp_path):
    tensor = functools.partial(torch_on(device).tensor, device=device)
    with GridRecorder("a", tmp_path, (8, 8), size=(320, 256), data=True, device=device) as recorder:
        recorder.logger(0).reset({"place": tensor([0.0])})
        recorder.logger(0).step(tensor(1), {"place": tensor([0.5])}, tensor(2.0), tensor(True), tensor(False))
    (rows,) = JsonReader(tmp_path / "data")
    assert [column.tolist() for column in (rows["new_obs"]["place"], rows["actions"], rows["rewards"])] == [
        [[0.5]],
        [1],
        [2],
    ]
