"""Checkpoints across layouts of ranks, and `rankflow inspect`. h5py reads and writes the files by
docs/checkpoints.md, as the independent side."""

import json
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import rankflow, run_rank_test

CONFIG = 'name: "grün"\n'


def values(dtype, *shape):
    """What tests/support/saved_variables.c gives a variable for seed 1."""
    dtype = np.dtype(dtype)
    numbers = 1 + np.arange(np.prod(shape, dtype=int) * (2 if dtype.kind == "c" else 1))
    if dtype.kind == "c":
        numbers = numbers[::2] + 1j * numbers[1::2]
    return (numbers % 2 if dtype.kind == "b" else numbers).astype(dtype).reshape(shape)


VARIABLES = {
    "variables/fc/kernel": values("float32", 2801, 401),
    "variables/float64": values("float64", 2, 3, 5),
    "variables/int8": values("int8", 7),
    "variables/int16": values("int16", 300007),
    "variables/int32": values("int32", 1, 3),
    "variables/uint8": values("uint8"),
    "variables/bool": values("bool", 11, 3),
    "variables/complex64": values("complex64", 1001, 67),
    "variables/complex128": values("complex128"),
    "variables/empty/rows": values("float32", 0, 3),
    "variables/empty/columns": values("int32", 3, 0),
    "variables/local": values("int64", 5),
}
TENSORS = {
    **VARIABLES,
    "optimizer/fc/kernel/Adam": values("float32", 701, 401),
    "optimizer/global_step": values("int64"),
}


def run_saver(ranks=1, **settings):
    run_rank_test("saver", ranks, {key.upper(): str(value) for key, value in settings.items()})


def inspect(path, status=0):
    return json.loads(rankflow("inspect", path, "--json", status=status).stdout)


def seal_of(body):
    return b"\nrankflow crc32 %08x\n" % zlib.crc32(body)


def assert_holds(path, tensors):
    with h5py.File(path, "r") as file:
        names = []
        file.visit(names.append)
        datasets = {name for name in names if isinstance(file[name], h5py.Dataset)}
        assert datasets - {"shards"} == {*tensors, "graph", "texts/config", "ints/epoch"}
        for name, expected in tensors.items():
            assert (file[name].dtype, file[name].shape) == (expected.dtype, expected.shape), name
            assert np.array_equal(file[name][()], expected), name
        assert dict(file.attrs) == {"format_version": 2, "global_step": 7}
        assert file["texts/config"][()].decode() == CONFIG
        assert file["ints/epoch"][()] == 3
        assert b"VariableV2" in file["graph"][()].tobytes()
    data = Path(path).read_bytes()
    assert data[-25:] == seal_of(data[:-25])


@pytest.fixture(scope="module")
def saved_by_three_servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    run_saver(4, servers=3, save=folder / "step", background=1)
    return folder


@pytest.fixture
def checkpoint(saved_by_three_servers):
    """A copy in a run folder, so every test also shows that a checkpoint can be moved."""
    shutil.copytree(saved_by_three_servers / "step-7", "run/checkpoints/step-7")
    shutil.copy(saved_by_three_servers / "step.h5", "run/model.h5")
    return Path("run/checkpoints/step-7")


def test_h5py_reads_whole_tensors(checkpoint):
    assert_holds(checkpoint / "index.h5", TENSORS)
    shutil.rmtree("run/checkpoints")
    assert_holds("run/model.h5", VARIABLES)


def test_the_index_lists_the_shards_and_their_slices(checkpoint):
    with h5py.File(checkpoint / "index.h5", "r") as index:
        shards = [checkpoint / f"shard-{k}.h5" for k in range(4)]  # the worker has one too
        assert sorted(checkpoint.iterdir()) == [checkpoint / "index.h5", *shards]
        contents = [shard.read_bytes() for shard in shards]
        assert index["shards"][()].tolist() == [[len(c), zlib.crc32(c)] for c in contents]
        slices = index["variables/fc/kernel"].attrs["slices"]
    assert len(slices) > 1
    for shard, first, count, stride in slices:
        with h5py.File(shards[shard], "r") as file:
            part = file["variables/fc/kernel"]
            assert part.attrs["rows"].tolist() == [first, count, stride]
            assert np.array_equal(part, TENSORS["variables/fc/kernel"][first::stride][:count])


@pytest.mark.parametrize(("ranks", "servers"), [(1, 0), (3, 0), (3, 2), (6, 4)])
def test_another_layout_restores_it_and_saves_the_same(checkpoint, ranks, servers):
    run_saver(ranks, servers=servers, restore=checkpoint, save="again")
    assert_holds("again-7/index.h5", TENSORS)
    assert_holds("again.h5", VARIABLES)


def test_a_model_file_does_not_depend_on_the_layout(checkpoint):
    run_saver(save="alone")
    assert Path("alone.h5").read_bytes() == Path("run/model.h5").read_bytes()


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize("damage", [flip_bit, truncate, Path.unlink])
@pytest.mark.parametrize("name", ["shard-1.h5", "index.h5"])
def test_damage_is_reported_by_the_files_name(checkpoint, name, damage):
    damage(checkpoint / name)
    run_saver(3, servers=2, restore=checkpoint, error=checkpoint / name)
    assert str(checkpoint / name) in rankflow("inspect", "run", status=1).stderr
    report = inspect(checkpoint, status=1)
    assert not report["intact"]
    assert name in report["error"]


# ---- Files that h5py wrote ----


def write_interleaved(folder, edit=lambda slices: slices):
    """A checkpoint with the rows of every tensor dealt out to three shards."""
    folder.mkdir()
    with h5py.File(folder / "index.h5", "w") as index:
        index.attrs.update(format_version=1, global_step=7)
        for name, tensor in TENSORS.items():
            parts = [tensor[k::3] for k in range(3)] if tensor.ndim else [tensor]
            slices = [[k, k, len(np.atleast_1d(p)), len(parts)] for k, p in enumerate(parts)]
            index.create_dataset(name, tensor.shape, tensor.dtype).attrs["slices"] = edit(slices)
            for k, part in enumerate(parts):
                with h5py.File(folder / f"shard-{k}.h5", "a") as shard:
                    shard[name] = part
        contents = [(folder / f"shard-{k}.h5").read_bytes() for k in range(3)]
        index["shards"] = [[len(c), zlib.crc32(c)] for c in contents]
    body = (folder / "index.h5").read_bytes()
    (folder / "index.h5").write_bytes(body + seal_of(body))


def test_interleaved_rows_restore():
    write_interleaved(Path("dealt"))
    run_saver(3, servers=2, restore="dealt")


@pytest.mark.parametrize(
    "edit",
    [
        lambda slices: slices[:2],
        lambda slices: slices + slices,
        lambda slices: [[k + 1, *rest] for k, *rest in slices],
        lambda slices: [[k, first, count, 0] for k, first, count, _ in slices],
    ],
)
def test_slices_that_do_not_add_up_are_refused(edit):
    write_interleaved(Path("dealt"), edit)
    assert "do not hold each of its rows once" in inspect("dealt", status=1)["error"]


def write_plain(path, convert):
    with h5py.File(path, "w") as file:
        for name, tensor in TENSORS.items():
            compression = "gzip" if tensor.size > 1000 else None
            file.create_dataset(name, data=convert(tensor), compression=compression)


def as_big_endian_doubles(tensor):
    dtype = np.dtype("float64") if tensor.dtype == np.float32 else tensor.dtype
    return tensor.astype(dtype.newbyteorder(">"))


def test_a_plain_file_restores_from_doubles_and_any_byte_order():
    write_plain("weights.h5", as_big_endian_doubles)
    run_saver(3, servers=2, restore="weights.h5")


@pytest.mark.parametrize(
    ("kernel", "error"),
    [
        (np.ones((2801, 401), "int32"), '"fc/kernel" is stored as int32, expected float32'),
        (np.full((2801, 401), 1e300), "beyond the range of float32"),
        (np.ones((401, 2801)), "is stored as [401,2801], expected [2801,401]"),
    ],
)
def test_other_conversions_are_refused(kernel, error):
    write_plain("weights.h5", lambda tensor: kernel if tensor.shape == (2801, 401) else tensor)
    run_saver(restore="weights.h5", error=error)


# ---- inspect ----


def test_inspect_describes_a_run_by_its_latest_checkpoint(checkpoint):
    report = inspect("run")
    assert report == inspect(checkpoint)
    assert (report["kind"], report["format_version"], report["global_step"]) == ("checkpoint", 2, 7)
    assert (report["texts"], report["ints"]) == ({"config": CONFIG}, {"epoch": 3})
    assert report["intact"]
    assert report["graph_nodes"] > len(TENSORS)
    assert {
        f"{t['group']}/{t['name']}": (t["dtype"], tuple(t["shape"]), t["bytes"])
        for t in report["tensors"]
    } == {name: (t.dtype.name, t.shape, t.nbytes) for name, t in TENSORS.items()}
    assert {shard["file"]: shard["bytes"] for shard in report["shards"]} == {
        path.name: path.stat().st_size for path in checkpoint.glob("shard-*")
    }

    text = rankflow("inspect", "run").stdout
    assert "checkpoint of step 7, format version 2" in text
    assert ["fc/kernel", "float32", "[2801,401]", "4.3", "MiB"] in (
        line.split()[:5] for line in text.splitlines()
    )
    assert text.endswith("Checksums: ok\n")


def test_inspect_tells_a_model_that_is_damaged_or_edited(checkpoint):
    report = inspect("run/model.h5")
    assert (report["kind"], len(report["tensors"])) == ("model", len(VARIABLES))
    for damage in (flip_bit, truncate):
        damage(Path(shutil.copy("run/model.h5", "copy.h5")))
        assert "copy.h5" in rankflow("inspect", "copy.h5", status=1).stderr

    with h5py.File("run/model.h5", "r+") as file:
        file["variables/int8"][0] = 9
    report = inspect("run/model.h5", status=1)
    assert "edited" in report["error"]
    assert len(report["tensors"]) == len(VARIABLES)


def test_a_later_format_version_is_refused(checkpoint):
    for path in (checkpoint / "index.h5", "run/model.h5"):
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 3
    for path in (checkpoint, "run/model.h5"):
        assert "has format version 3" in rankflow("inspect", path, status=2).stderr


def test_inspect_keeps_odd_names_as_text():
    name = 'a"\x1b[2J'
    with h5py.File("weights.h5", "w") as file:
        file[f"variables/{name}"] = np.ones(2, "float16")
    report = inspect("weights.h5")
    assert (report["kind"], report["tensors"][0]["name"]) == ("weights", name)
    assert "\x1b" not in rankflow("inspect", "weights.h5").stdout


@pytest.mark.parametrize("path", ["absent", "folder", "notes.txt", "data.h5"])
def test_inspect_refuses_what_is_not_ours(path):
    Path("folder").mkdir()
    Path("notes.txt").write_text("notes")
    with h5py.File("data.h5", "w") as file:
        file["x"] = [1]
    result = rankflow("inspect", path, "--json", status=2)
    assert result.stdout == ""
    assert path in result.stderr
    assert len(result.stderr.splitlines()) == 1
