"""Arrays as NumPy and h5py write them."""

import gzip
import io
import os
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import finish
from mirror import assert_refused, predict, shared_mirror, train_mirror
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    assert_same_bits,
    pids,
    summary,
    train,
    weights,
    write_config,
    write_h5,
)

SHAPE = (3, 4)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    def prepare():
        write_h5("train.h5", {"x": np.ones((2, *SHAPE), "f4"), "y": np.ones((2, 12), "f4")})
        loss = {"type": "mean_squared_error", "target": "y"}
        return train_mirror(12, {"train": "train.h5"}, loss=loss)

    return shared_mirror(tmp_path_factory, prepare)


def sample(dtype, count=5):
    random = np.random.default_rng(dtype.num)
    if dtype.kind == "f":  # down to float16's subnormals
        return (random.normal(size=(count, *SHAPE)) * np.logspace(-6, 3, 4)).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return random.integers(low, min(high, 2**52), (count, *SHAPE), endpoint=True).astype(dtype)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def test_every_type_byte_order_array_order_and_container(mirror):
    files, arrays = [], []
    for number, code in enumerate("?BbHhIiQqefd"):
        for order in "<>":
            array = sample(np.dtype(order + code), 2 + number)
            for layout in array, np.asfortranarray(array):
                stem = f"{len(files):03}"
                np.save(f"{stem}.npy", layout)
                Path(f"{stem}.npy.gz").write_bytes(gzip.compress(npy_bytes(layout, (2, 0))))
                np.savez(f"{stem}.npz", first=np.arange(3), x=layout)
                np.savez_compressed(f"{stem}-packed.npz", x=layout, last=np.arange(3))
                write_h5(f"{stem}.h5", {"x": layout})
                files += [stem + end for end in (".npy", ".npy.gz", ".npz", "-packed.npz", ".h5")]
                arrays += [array.astype("f4")] * 5
    np.testing.assert_array_equal(predict(mirror, *files), np.concatenate(arrays).reshape(-1, 12))


def test_zip64(mirror, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # as if the file were beyond 4 GiB
    array = sample(np.dtype("f4"))
    np.savez_compressed("big.npz", first=np.arange(30), x=array)
    assert b"PK\6\6" in Path("big.npz").read_bytes()
    np.testing.assert_array_equal(predict(mirror, "big.npz"), array.reshape(-1, 12))


def test_a_pattern_gives_its_files_in_sorted_order(mirror):
    array = sample(np.dtype("f4"))
    os.mkdir("set [1]")
    for row in 3, 0, 4, 1, 2:
        np.save(f"set [1]/part-{row}.npy", array[row : row + 1])
    np.testing.assert_array_equal(predict(mirror, "set [1]/part-*.npy"), array.reshape(-1, 12))
    assert_refused(mirror, "set [1]/none-*.npy", "no file matches set [1]/none-*.npy")
    np.save("set [1]/part-5.npy", np.zeros((2, 4, 3)))
    assert_refused(mirror, "set [1]/*", "part-5.npy has shape [2,4,3], but", "[1,3,4]")


def zipped(name, content, damage=lambda data: data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return damage(file.getvalue())


GOOD = npy_bytes(np.full((2, *SHAPE), 7, "u1"))
BOASTFUL = GOOD.replace(b"(2, 3, 4), }" + b" " * 12, b"(2000000000000, 3, 4), }")
BAD_FILES = {
    "claims uint8 [2000000000000,3,4], which is 24000000000000 bytes": BOASTFUL,
    "but only 24 follow": gzip.compress(BOASTFUL),
    "has a bad .npy header": GOOD[:40],
    "pickled Python objects": npy_bytes(np.array([{}, {}])),
    "holds records": npy_bytes(np.zeros(2, "f4,i4")),
    "beyond the range of int64": npy_bytes(np.full((2, *SHAPE), 2**63, "u8")),
    "has shape [?,12], but the training data has [?,3,4]": npy_bytes(np.zeros((2, 12))),
    'has no array "x"; it has arr_0': zipped("arr_0.npy", GOOD),
    "zip directory is not intact": zipped("x.npy", GOOD, lambda data: data[:-30]),
    "bad CRC": zipped("x.npy", GOOD, lambda data: data.replace(b"\7\7", b"\7\6")),
    "is an Excel spreadsheet": zipped("[Content_Types].xml", ""),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_file_is_refused(mirror, message):
    Path("bad").write_bytes(BAD_FILES[message])
    assert_refused(mirror, "bad", "bad", message)


# ---- Data beyond the 64 MiB that is kept in memory ----

WIDTH = 2048


def write_wide_job(x, count, **train_keys):
    np.save("y.npy", np.arange(count, dtype="f4") % 7)
    write_config(
        {
            "data": {"train": {"x": x, "y": "y.npy"}, "validation": 0.1},
            "model": [{"layer": "dense", "units": 1}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 1e-5},
            "train": {"batch_size": 500, **train_keys},
        }
    )


def wide_bytes(count):
    return np.random.default_rng(1).integers(0, 4, (count, WIDTH), "u1")


def test_an_array_that_is_unpacked_in_the_background():
    array = wide_bytes((3 << 20) // WIDTH)
    np.save("x.npy", array)
    write_wide_job("x.npy", len(array), epochs=1)
    train("--workers 2 --out plain")

    packed = gzip.compress(npy_bytes(array), 1)
    write_wide_job("x.npy.gz", len(array), epochs=1)
    os.mkdir("scratch")
    env = {"TMPDIR": os.path.abspath("scratch")}
    Path("x.npy.gz").write_bytes(packed[:-20])
    result = train("--workers 2", env=env, status=2)
    assert_one_message(result, "data.train.x", "x.npy.gz is truncated")
    assert not Path(RUN).exists()

    Path("x.npy.gz").write_bytes(packed)
    train("--workers 2", env=env)
    assert_same_bits(weights(), weights("plain"))
    assert not list(Path("scratch").glob("rankflow*"))


def write_chunked(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=array, chunks=(100, 1000), shuffle=True)


def write_parts(path, array):
    np.save(path.replace("*", "a"), array[:1000].astype("u1"))
    np.save(path.replace("*", "b"), array[1000:].astype(">f8"))


def write_after_user_block(path, array):
    with h5py.File(path, "w", userblock_size=1024) as file:
        file["x"] = array


STREAMED = {
    "x-*.npy": write_parts,
    "chunked.h5": write_chunked,
    "plain.h5": write_after_user_block,
    "stored.npz": lambda path, array: np.savez(path, x=array),
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
}


@pytest.mark.parametrize(
    "name",
    [
        name if index < 2 else pytest.param(name, marks=pytest.mark.slow)
        for index, name in enumerate(STREAMED)
    ],
)
def test_streaming_gives_the_same_bits_as_memory(name):
    small = wide_bytes(4200)
    np.save("small.npy", small)
    write_wide_job("small.npy", len(small), epochs=2)
    train("--workers 2 --out in-memory")

    STREAMED[name](name, small.astype("f8"))
    write_wide_job(name, len(small), epochs=2)
    os.mkdir("scratch")
    train("--workers 2", env={"TMPDIR": os.path.abspath("scratch")})
    assert_same_bits(weights(), weights("in-memory"))
    assert summary()["metrics"] == summary("in-memory")["metrics"]
    assert not list(Path("scratch").glob("rankflow*"))
    for path in Path().glob(name):
        path.unlink()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_data():
    peaks = []
    for count in 10_000, 50_000:
        np.save("x.npy", wide_bytes(count).astype("f4"))
        write_wide_job("x.npy", count, epochs=1)
        shutil.rmtree(RUN, ignore_errors=True)
        train("--workers 2")
        peaks.append(summary()["peak_rss_mb"])
    os.unlink("x.npy")
    assert peaks[1] - peaks[0] < 30  # a tenth of what the file grew by


@pytest.mark.slow
def test_ranks_share_one_unpacked_copy(running):
    write_chunked("x.h5", wide_bytes(40_000).astype("f4"))
    write_wide_job("x.h5", 40_000)
    running(f"{ENDLESS} --workers 3")
    links = [link for pid in pids() for link in Path(f"/proc/{pid}/fd").iterdir()]
    copies = [link.stat().st_ino for link in links if link.stat().st_size == 40_000 * WIDTH * 4]
    os.unlink("x.h5")
    assert len(copies) == 3 and len(set(copies)) == 1


def test_a_file_that_shrinks_is_an_error(running):
    np.lib.format.open_memmap("x.npy", "w+", "f4", (9000, WIDTH)).flush()
    write_wide_job("x.npy", 9000)
    process = running(ENDLESS)
    os.truncate("x.npy", 1000)
    assert "x.npy has changed" in finish(process, status=1).stderr
