"""`rankflow export`, without TensorFlow or ONNX Runtime. tests/interop/export has those."""

import csv
import re
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from exported import MODELS, TOLERANCE, export, predictions, run_graphdef, train_model
from harness import rankflow
from training import RUN, assert_one_message, snapshot, train, write_config, write_h5, write_mlp


@pytest.mark.parametrize("name", MODELS)
def test_the_graphdef_equals_predict(name):
    features = train_model(name)
    want = predictions()
    Path("data.h5").unlink()
    signature = export("model.pb")
    assert {x["name"]: (x["dtype"], x["shape"]) for x in signature["inputs"]} == {
        name: (x.dtype.name, [None, *x.shape[1:]]) for name, x in features.items()
    }
    assert not re.findall(rb"Rf[A-Z][a-z]{3}|Variable|Random", Path("model.pb").read_bytes())
    np.testing.assert_allclose(run_graphdef("model.pb", features), want, **TOLERANCE)
    assert export("model.onnx") == signature


def test_the_signature_is_enough_to_feed_a_table():
    header = ["a", "b", "count", "colour", "word", "kind"]
    rows = [
        ["1.5", "", "3", 'r"ed', "één", "yes"],
        ["", "4", "", "blue", "two", "no"],
        ["2.5", "6", "1", "", "three", "maybe"],
    ]
    for path, more in ("train.csv", []), ("new.csv", [["0", "1", "2", "pink", "four", "no"]]):
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows, *more])
    table = {"layer": "embedding", "output_dim": 2, "embeddings_initializer": "he_normal"}
    write_config(
        {
            "data": {"train": "train.csv"},
            "inputs": {
                "sizes": {"columns": ["a", "b"], "fill": "mean"},
                "count": {"fill": "+.5"},
                "colour": {"type": "category", "fill": "blue"},
                "word": {"buckets": 50},
                "kind": {"type": "category"},
            },
            "model": [
                {**table, "name": "colours", "input": "colour"},
                {**table, "name": "words", "input": "word"},
                {"layer": "concat", "input": ["sizes", "count", "colours", "words"]},
                {"layer": "dense", "units": 3},
            ],
            "loss": {"type": "softmax_cross_entropy", "target": "kind"},
            "optimizer": "sgd",
        }
    )
    train()
    signature = export("model.pb", "--probabilities")
    assert signature["output"]["classes"] == ["maybe", "no", "yes"]

    def encode(spec, row):  # as docs/export.md has it
        columns = spec.get("columns", [spec["name"]])
        cells = [row[column] or spec["fill"][i] for i, column in enumerate(columns)]
        if "vocabulary" in spec:
            ids = {name: i for i, name in enumerate(spec["vocabulary"], spec["first_id"])}
            return [ids.get(cell, 0) for cell in cells]
        if "buckets" in spec:
            return [zlib.crc32(cell.encode()) % spec["buckets"] for cell in cells]
        return cells

    new = list(csv.DictReader(Path("new.csv").read_text(encoding="utf-8").splitlines()))
    features = {
        spec["name"]: np.array([encode(spec, row) for row in new], spec["dtype"]).reshape(
            -1, *spec["shape"][1:]
        )
        for spec in signature["inputs"]
    }
    want = predictions("--probabilities", data="new.csv")
    np.testing.assert_allclose(run_graphdef("model.pb", features), want, **TOLERANCE)
    text = rankflow("export", RUN, "--output", "model.onnx").stdout
    assert "colour: string [?" in text and "--json says" not in text
    text = rankflow("export", RUN, "--output", "model.onnx", "--encoded").stdout
    assert "colour: int64 [?" in text and "ids of the 2 names" in text


def test_a_graphdef_has_only_names_that_tensorflow_takes():
    features = {"x": np.eye(3, dtype="f4")}
    write_h5("data.h5", features | {"_x": features["x"], "y": np.ones((3, 2), "f4")})
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": [
                {"layer": "dense", "name": "_first", "input": "x", "units": 2},
                {"layer": "dense", "name": "-second", "units": 2},
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "sgd",
        }
    )
    train()
    export("model.pb")
    nodes = re.findall(rb"[\w/-]*(?:_first|-second)", Path("model.pb").read_bytes())
    assert nodes and all(b"model/" in node for node in nodes)
    np.testing.assert_allclose(run_graphdef("model.pb", features), predictions(), **TOLERANCE)

    train("model._first.input=_x --out other")
    result = rankflow("export", "other", "--output", "other.pb", status=2)
    assert_one_message(result, 'no input named "_x"')
    rankflow("export", "other", "--output", "other.onnx")


def test_bad_requests_change_nothing():
    write_mlp()
    train("train.steps=1")
    onnx = ["--format", "onnx", "--output"]
    before = snapshot(".")
    for words, part in [
        ([RUN, "--format", "onnx"], "needs --output"),
        ([RUN, "--output", "model.bin"], "needs --format"),
        ([RUN, "--format", "tflite", "--output", "m"], 'graphdef or onnx, not "tflite"'),
        (["nowhere", *onnx, "m"], "nowhere"),
        (["train.h5", *onnx, "m"], "holds no model"),
        ([RUN, *onnx, "runs"], "is a folder, not a file"),
        ([RUN, *onnx, "no/folder"], "cannot write no/folder"),
        ([RUN, *onnx, "train.h5"], "would replace the data"),
        ([RUN, *onnx, RUN / "model.h5"], "would replace the model"),
        ([RUN, *onnx, RUN / "checkpoints/step-1/index.h5"], "would replace the model"),
    ]:
        assert_one_message(rankflow("export", *words, status=2), part)
    assert snapshot(".") == before


def test_a_model_past_2_gib_is_refused_before_it_is_read():
    write_mlp()
    train("train.steps=1")
    with h5py.File(RUN / "model.h5") as model, h5py.File("large.h5", "w") as large:
        large.attrs.update(model.attrs)
        for group in "texts", "variables":
            model.copy(group, large)
        config = large["texts"].pop("config")[()].decode()
        assert "units: 6" in config
        large["texts/config"] = np.bytes_(config.replace("units: 6", "units: 60000000"))
    result = rankflow("export", "large.h5", "--output", "large.onnx", status=2)
    assert_one_message(result, "takes 2.0 GiB", "under 2 GiB")
