"""The time that a loaded model takes for one row, from Python. The models are so small that their
arithmetic hardly counts."""

import importlib
import importlib.util
import tempfile
import timeit
from typing import Any

import numpy as np

import rankflow as rf

CALLS, REPEATS = 200, 50
REST = {"loss": {"type": "mean_squared_error", "target": "y"}, "optimizer": "adam"}
DENSE = {"layer": "dense", "units": 1}


def report(title: str, model: rf.Model, row: Any) -> None:
    seconds = min(timeit.repeat(lambda: model.predict(row), number=CALLS, repeat=REPEATS))
    print(f"{title}: {1e6 * seconds / CALLS:.0f} µs")


def measure(title: str, config: dict[str, Any], data: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = rf.train(config | REST, train=data | {"y": np.zeros(100)}, out=folder, quiet=True)
        model = rf.load(run)
    row = {name: values[:1] for name, values in data.items()}
    report(title, model, row)
    if len(row) > 1 and importlib.util.find_spec("pandas"):
        report("those as a DataFrame", model, importlib.import_module("pandas").DataFrame(row))


def main() -> None:
    numbers = np.random.default_rng(0).random((100, 16), np.float32)
    measure("an array of 16 numbers", {"model": [DENSE]}, {"x": numbers})
    table = {
        "inputs": {"x": {"columns": ["a", "b", "c"]}, "city": "category", "y": "number"},
        "model": [
            {"layer": "embedding", "name": "place", "input": "city", "output_dim": 4},
            {"layer": "concat", "input": ["x", "place"]},
            DENSE,
        ],
    }
    columns = {name: numbers[:, i].copy() for i, name in enumerate("abc")}
    cities = [f"city {i}" for i in range(100)]
    measure("three columns of numbers and one of names", table, columns | {"city": cities})


if __name__ == "__main__":
    main()
