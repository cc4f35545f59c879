"""A small reader of TensorBoard's event files, written from the formats alone."""

import struct
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np


def crc_entry(byte):
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte


CRC_TABLE = [crc_entry(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF


assert crc32c(b"123456789") == 0xE3069283  # the published check value


def masked_crc(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def records(path):
    """Every record of a file, which must be whole."""
    data, at = Path(path).read_bytes(), 0
    while at < len(data):
        end = at + 12 + struct.unpack_from("<Q", data, at)[0]
        assert data[at + 8 : at + 12] == masked_crc(data[at : at + 8])
        assert data[end : end + 4] == masked_crc(data[at + 12 : end])
        yield data[at + 12 : end]
        at = end + 4


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields(data):
    """A protobuf message, as lists of values by field number."""
    found, at = defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        if key & 7 in (0, 2):
            value, at = varint(data, at)
            if key & 7 == 2:
                value, at = data[at : at + value], at + value
        else:
            layout = {1: "<d", 5: "<f"}[key & 7]
            value, at = struct.unpack_from(layout, data, at)[0], at + struct.calcsize(layout)
        found[key >> 3].append(value)
    return found


def histogram(data):
    parts = fields(data)
    names = ["min", "max", "count", "sum", "squares"]
    return {name: parts[number][0] for number, name in enumerate(names, 1)} | {
        "limits": np.frombuffer(b"".join(parts[6]), "<f8"),
        "counts": np.frombuffer(b"".join(parts[7]), "<f8"),
    }


def image(data):
    """The pixels of an unfiltered PNG, as [height, width, channels]."""
    height, width, channels, png = (fields(data)[number][0] for number in (1, 2, 3, 4))
    assert png[:8] == b"\x89PNG\r\n\x1a\n"
    chunks, at = {}, 8
    while at < len(png):
        end = at + 8 + int.from_bytes(png[at : at + 4], "big")
        assert zlib.crc32(png[at + 4 : end]) == int.from_bytes(png[end : end + 4], "big")
        chunks[png[at + 4 : at + 8]], at = png[at + 8 : end], end + 4
    assert list(chunks) == [b"IHDR", b"IDAT", b"IEND"]
    color_type = {1: 0, 3: 2, 4: 6}[channels]
    assert chunks[b"IHDR"] == struct.pack(">IIBBBBB", width, height, 8, color_type, 0, 0, 0)
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), "u1").reshape(height, -1)
    assert not rows[:, 0].any()
    return rows[:, 1:].reshape(height, width, channels)


def graph(data):
    nodes = (fields(node) for node in fields(data)[1])
    return {
        node[1][0].decode(): {
            "op": node[2][0].decode(),
            "inputs": [name.decode() for name in node[3]],
            "device": b"".join(node[4]).decode(),
        }
        for node in nodes
    }


class Events:
    """A folder's scalars, histograms and images, each as {tag: [(step, value), ...]}."""

    def __init__(self, folder="runs/job/events"):
        self.scalars, self.histograms, self.images, self.graph = {}, {}, {}, None
        for path in sorted(Path(folder).glob("events.out.tfevents.*")):
            version, *rest = (fields(record) for record in records(path))
            assert version[3] == [b"brain.Event:2"]
            for event in rest:
                self.graph = graph(event[4][0]) if event[4] else self.graph
                for value in fields(b"".join(event[5]))[1]:
                    self.add(event[2][0], fields(value))

    def add(self, step, value):
        kinds = {2: (self.scalars, float), 4: (self.images, image), 5: (self.histograms, histogram)}
        ((number, (series, read)),) = (kind for kind in kinds.items() if value[kind[0]])
        series.setdefault(value[1][0].decode(), []).append((step, read(value[number][0])))


def steps(series):
    return [step for step, _ in series]


def assert_histogram_of(got, values):
    values = np.asarray(values, "f8").ravel()
    assert (got["min"], got["max"], got["count"]) == (values.min(), values.max(), values.size)
    places = np.searchsorted(got["limits"], values, side="right")
    assert got["counts"].tolist() == np.bincount(places).tolist()
    assert abs(got["sum"] - values.sum()) <= 1e-12 * np.abs(values).sum()
    assert abs(got["squares"] - values @ values) <= 1e-12 * (values @ values)
