"""Writes TensorBoard files record by record, for tests that need to know every byte."""

import struct

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c


def record(payload):
    length = struct.pack("<Q", len(payload))
    return length + struct.pack("<I", masked_crc32c(length)) + payload + struct.pack("<I", masked_crc32c(payload))


def event(time=1000.0, **fields):
    return record(Event(wall_time=time, **fields).SerializeToString())


def scalar(tag, step, value, time=1000.0):
    return event(time + step, step=step, summary={"value": [{"tag": tag, "simple_value": value}]})


def write_log(folder, *records, name="events.out.tfevents.1", time=1000.0):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(event(time, file_version="brain.Event:2") + b"".join(records))
    return folder / name


def write_series(folder, series):
    return write_log(folder, *(scalar(tag, *point) for tag, values in series.items() for point in enumerate(values)))
