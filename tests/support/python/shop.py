"""A small table with every kind of column, a model of it, and the command's results for files."""

import json
import os
import sys
from pathlib import Path

import h5py
import numpy as np
from harness import ROOT, rankflow, start

CONFIG = {
    "inputs": {
        "x": {"columns": ["price", "count", "sale"], "fill": "mean"},
        "names": {
            "type": "category",
            "columns": ["zip", "sale", "day"],
            "fill": "none",
            "separate": True,
        },
        "user": {"type": "hash", "buckets": 101, "fill": "0"},
        "tags": {"type": "category", "max_length": 4},
        "kind": "category",
    },
    "model": [
        {"layer": "embedding", "name": "e1", "input": "names", "output_dim": 3, "combiner": "sum"},
        {"layer": "embedding", "name": "e2", "input": "user", "output_dim": 3},
        {"layer": "embedding", "name": "e3", "input": "tags", "output_dim": 3, "combiner": "mean"},
        {"layer": "concat", "input": ["x", "e1", "e2", "e3"]},
        {"layer": "dense", "name": "fc", "units": 3},
    ],
    "loss": {"type": "softmax_cross_entropy", "target": "kind"},
    "metrics": ["accuracy"],
    "optimizer": "adam",
    "train": {"epochs": 2, "batch_size": 50},
}


def columns(rows=600, seed=0):
    """As Python's own lists, in which None is a gap."""
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return [None if rng.random() < 0.1 else value for value in values]

    def picks(choices):
        return [choices[i] for i in rng.integers(len(choices), size=rows)]

    return {
        "price": with_gaps(rng.normal(size=rows).tolist()),
        "count": with_gaps(rng.integers(-3, 4, rows).tolist()),
        "sale": with_gaps(picks([True, False])),
        "zip": with_gaps(picks(["007", "7", "7.0", "NA", "Zürich", 'a "b", c'])),
        "day": with_gaps(picks(["2024-02-29", "1969-12-31"])),
        "user": with_gaps(picks([2**53 + i for i in range(9)])),  # which float64 would merge
        "tags": with_gaps(picks([[], ["a"], ["b", "c|d"], ["a", "b", "e"]])),
        "kind": picks(["10", "9", "é"]),
    }


def write_json_lines(path, table):
    rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def train_by_command(config, data, out, *flags):
    Path("job.yaml").write_text(json.dumps(config))
    rankflow("train", "job.yaml", "--set", f"data.train={data}", "--out", out, *flags)


def predict_by_command(model, data, *flags):
    rankflow("predict", model, "--data", data, "--output", "predicted.npy", *flags)
    return np.load("predicted.npy")


def weights(run):
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()]

    with h5py.File(Path(run, "model.h5"), locking=False) as file:
        file["variables"].visititems(note)
    assert found
    return found


def assert_same_bits(got, expected):
    if isinstance(expected, dict):
        assert set(got) == set(expected)
        for name in expected:
            assert_same_bits(got[name], expected[name])
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes()


def start_script(text, env=None, **options):
    """In a new interpreter, with `rf`, `np` and this module imported."""
    Path("script.py").write_text(f"import numpy as np, rankflow as rf, shop\n{text}")
    path = os.pathsep.join([str(ROOT / "python"), str(Path(__file__).parent)])
    return start(sys.executable, "script.py", env={"PYTHONPATH": path, **(env or {})}, **options)
