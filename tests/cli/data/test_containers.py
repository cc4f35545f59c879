"""What data comes in: compressed files, archives, FILE:NAME and pipes."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import struct
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from mirror import assert_refused, predict, shared_mirror, train_mirror
from training import write_h5

X = np.arange(6, dtype="f4").reshape(3, 2)
TABLE = b"a,b\n0,1\n2,3\n4,5\n"


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    def prepare():
        Path("train.csv").write_bytes(TABLE)
        return train_mirror(2, {"train": "train.csv"}, {"x": {"columns": ["a", "b"]}})

    return shared_mirror(tmp_path_factory, prepare)


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def zstd_frame(content):
    """One raw block, as RFC 8878 lays it out."""
    block_header = (len(content) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(content)) + block_header + content


PACKERS = {
    "padded-gzip": lambda content: gzip.compress(content) + bytes(300),
    "two-gzips": lambda content: gzip.compress(content[:9]) + gzip.compress(content[9:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd_frame,
    "zip": lambda content: zipped({"d/": "", "d/data": content, "__MACOSX/d/._data": "?"}),
}


@pytest.mark.parametrize("kind", ["table", "arrays"])
def test_every_packing_of_every_format(mirror, kind):
    write_h5("x.h5", {"x": X})
    arrays = [saved(np.save, X), saved(np.savez, x=X), Path("x.h5").read_bytes()]
    files = []
    for number, content in enumerate([TABLE] if kind == "table" else arrays):
        for name, pack in PACKERS.items():
            files.append(f"{name}-{number}")
            Path(files[-1]).write_bytes(pack(content))
    os.mkdir("scratch")
    got = predict(mirror, *files, env={"TMPDIR": os.path.abspath("scratch")})
    np.testing.assert_array_equal(got, np.tile(X, (len(files), 1)))
    assert not list(Path("scratch").glob("rankflow*"))


def test_a_name_picks_a_part(mirror):
    np.savez("d.npz", x=-X, x_test=X)
    write_h5("d.h5", {"x": -X, "test/x": X + 1, "other": X + 2})
    got = predict(mirror, "d.npz:x_test", "d.h5:test", "*.h5:other")
    np.testing.assert_array_equal(got, np.concatenate([X, X + 1, X + 2]))

    Path("d.zip").write_bytes(zipped({"old.csv": "a,b\n9,9\n", "new.csv": TABLE}))
    np.testing.assert_array_equal(predict(mirror, "d.zip:new.csv"), X)
    assert_refused(mirror, "d.zip", "old.csv, new.csv", "FILE:NAME")


def flipped(content, index):
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


REFUSED = {
    "is damaged": flipped(gzip.compress(TABLE, 0), 20),  # a digit, which only the checksum shows
    "stray bytes": gzip.compress(TABLE) + b"6,7\n",
    "truncated or damaged": lzma.compress(TABLE)[:-20],
    "pandas.read_feather": b"ARROW1\0\0",
    "a JSON array": gzip.compress(b'[{"a": 1, "b": 2}]\n'),
    "a Python pickle": pickle.dumps(X),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refused(mirror, cause):
    Path("bad").write_bytes(REFUSED[cause])
    assert_refused(mirror, "bad", "bad", cause)


def test_a_pipe_is_read_by_one_process(mirror):
    os.mkfifo("pipe")
    assert_refused(mirror, "pipe", "pipe is a pipe", "one worker", flags=["--workers", "2"])
    content = saved(np.savez_compressed, x=X)
    threading.Thread(target=Path("pipe").write_bytes, args=[content], daemon=True).start()
    np.testing.assert_array_equal(predict(mirror, "pipe"), X)


def test_damage_is_not_taken_for_another_encoding(mirror):
    packed = gzip.compress(TABLE + b"6,7\n" * 100_000, compresslevel=0)
    Path("x.gz").write_bytes(packed.replace(b"2,3", b"\xff,3", 1))
    assert_refused(mirror, "x.gz", "is damaged")
