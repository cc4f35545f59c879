"""Starting from a safetensors file. tests/interop/pytorch has files that Hugging Face wrote."""

import json
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import rankflow
from training import assert_one_message, assert_same_bits, train, weights, write_config, write_h5

SHAPES = {"table/embeddings": (9, 4), "out/kernel": (4, 3), "out/bias": (3,)}
FLAGS = "train.init_from=start.safetensors"


def file_of(header, data):
    text = json.dumps(header).encode() + b"  "
    return struct.pack("<Q", len(text)) + text + data


@pytest.fixture
def job():
    """Gives the values, and the header and the data of a file that has them in three dtypes."""
    write_h5("train.h5", {"x": np.arange(9), "y": np.arange(9) % 3})
    table = {"name": "table", "input_dim": 9, "output_dim": 4, "trainable": False}
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [
                {"layer": "embedding", "input": "x", **table},
                {"layer": "dense", "name": "out", "units": 3},
            ],
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 1e-30},
            "train": {"batch_size": 3, "steps": 1},
        }
    )
    random, values = np.random.default_rng(1), {}
    header = {"__metadata__": {"format": "pt"}}
    header["unused"], data = {"dtype": "BOOL", "shape": [], "data_offsets": [0, 1]}, b"\1"
    for (name, shape), dtype in zip(SHAPES.items(), ("BF16", "F16", "F32"), strict=True):
        x = values[name] = (random.integers(-99, 99, shape) / 64 + 1 / 128).astype("<f4")
        stored = {"BF16": x.view("<u2")[..., 1::2], "F16": x.astype("<f2"), "F32": x}[dtype]
        offsets = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += stored.tobytes()
    return values, header, data


@pytest.mark.parametrize("layout", ["", "--ps 2"])
def test_each_float_arrives_exactly(job, layout):
    values, header, data = job
    Path("start.safetensors").write_bytes(file_of(header, data))
    train(f"{FLAGS} {layout}")
    assert_same_bits(weights(), values)


def test_float64_is_narrowed_if_it_fits(job):
    values, header, data = job
    header["replaced"] = dict(header["out/kernel"])
    header["out/kernel"] |= {"dtype": "F64", "data_offsets": [len(data), len(data) + 96]}
    kernel = values["out/kernel"].astype("<f8")
    Path("start.safetensors").write_bytes(file_of(header, data + (kernel * 1e300).tobytes()))
    assert_one_message(train(FLAGS, status=2), "beyond the range of float32")
    Path("start.safetensors").write_bytes(file_of(header, data + kernel.tobytes()))
    train(f"{FLAGS} --ps 2")
    assert_same_bits(weights(), values)


def test_weights_that_are_not_finite_are_blamed_on_their_file(job):
    values, header, data = job
    Path("start.safetensors").write_bytes(file_of(header, data[:-4] + struct.pack("<f", np.inf)))
    assert_one_message(train(FLAGS, status=2), 'start.safetensors: "out/bias"', "in row 2")
    train(f"{FLAGS} train.init_skip=[out/bias] --out runs/first")

    with h5py.File("runs/first/model.h5", "r+") as file:
        file["variables/table/embeddings"][7, 1] = np.nan
    values["table/embeddings"][7, 1] = np.nan
    write_h5("plain.h5", {f"variables/{name}": x for name, x in values.items()})
    for path in "runs/first/model.h5", "plain.h5":
        refusal = train(f"train.init_from={path} --ps 2", status=2)
        assert_one_message(refusal, f'{path}: "table/embeddings" holds a NaN', "in row 7")


def test_inspect_knows_one_by_its_content(job):
    Path("blob").write_bytes(file_of(*job[1:]))
    listing = rankflow("inspect", "blob").stdout
    assert "table/embeddings" in listing and "plain HDF5" not in listing


def changed(**keys):
    return lambda header, data: file_of(header | {"out/bias": header["out/bias"] | keys}, data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda *parts: file_of(*parts)[:-1], '"out/bias": the file is cut short'),
        (lambda *parts: file_of(*parts)[:30], "is cut short"),
        (lambda *parts: file_of(*parts).replace(b":", b";"), "is not a JSON object"),
        (
            lambda *parts: file_of(*parts).replace(b"out/bias", b"out.bias"),
            'no variable "out/bias"',
        ),
        (lambda *_: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda *_: b"<!doctype html>", "is not a safetensors file"),
        (changed(dtype="F8_E4M3"), "its dtype F8_E4M3 is not read"),
        (changed(dtype="I32"), "int32"),
        (changed(shape=[1, 3]), "[1,3]"),
        (changed(shape=[4]), "do not fit F32 [4]"),
        (changed(shape=[-1]), "something other than sizes"),
        (changed(shape=[2**62, 2**62]), '"out/bias"'),
        (changed(data_offsets=[1, 13]), "its tensors overlap or leave a gap"),
        (lambda header, data: file_of(header, b"\r" + data), "its tensors end at"),
        (changed(data_offsets=[0]), "two data_offsets"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(job, spoil, message):
    Path("start.safetensors").write_bytes(spoil(*job[1:]))
    assert_one_message(train(FLAGS, status=2), "start.safetensors", message)
