"""The `dlrm` workload's shape and its made-up clicks."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NUMBERS = 13
TABLES, ROWS, DIM = 26, 200_000, 64
BAGS, LONGEST_BAG = 6, 20  # the last tables take bags of 1 to so many ids, which are summed
BOTTOM = (NUMBERS, 512, 256, DIM)
TOP = (DIM + (TABLES + 1) * TABLES // 2, 512, 256, 1)
ZIPF_EXPONENT = 1.05
EXAMPLES = 51_200
INIT_RANGE = 0.05
INITIAL_ACCUMULATOR = 1e-10  # FBGEMM starts at 0, and adds an epsilon
SEED = 1


@dataclass(frozen=True)
class Clicks:
    numbers: NDArray[Any]  # [examples, NUMBERS]
    ids: NDArray[Any]  # [TABLES, examples, LONGEST_BAG], of which the first `lengths` count
    lengths: NDArray[Any]  # [TABLES, examples]
    labels: NDArray[Any]

    def __getitem__(self, rows: slice) -> Clicks:
        return Clicks(
            self.numbers[rows], self.ids[:, rows], self.lengths[:, rows], self.labels[rows]
        )

    def used(self) -> NDArray[Any]:
        return np.asarray(np.arange(LONGEST_BAG) < self.lengths[..., None])

    def ids_by_table(self) -> list[NDArray[Any]]:
        return [ids[used] for ids, used in zip(self.ids, self.used(), strict=True)]


def clicks() -> Clicks:
    """Skewed ids, and labels that the numbers and a hidden score for each id decide."""
    rng = np.random.default_rng(SEED)
    cdf = np.cumsum(np.arange(1, ROWS + 1) ** -ZIPF_EXPONENT)
    numbers = rng.standard_normal((EXAMPLES, NUMBERS)).round(3).astype(np.float32)
    lengths = np.ones((TABLES, EXAMPLES), np.int32)
    lengths[-BAGS:] = rng.integers(1, LONGEST_BAG + 1, (BAGS, EXAMPLES))
    ids = np.zeros((TABLES, EXAMPLES, LONGEST_BAG), np.int32)
    scores = numbers @ rng.standard_normal(NUMBERS)
    for table in range(TABLES):
        width = lengths[table].max()
        ranks = np.searchsorted(cdf / cdf[-1], rng.random((EXAMPLES, width)))
        ids[table, :, :width] = rng.permutation(ROWS)[ranks]
        scores += 0.3 * rng.standard_normal(ROWS)[ids[table, :, 0]]
    return Clicks(numbers, ids, lengths, (scores > np.median(scores)).astype(np.float32))


def batches(size: int, rank: int, workers: int) -> list[Clicks]:
    own = clicks()[rank::workers]
    return [own[first : first + size] for first in range(0, len(own.labels) - size + 1, size)]


def write_csv(path: Path) -> None:
    data = clicks()
    columns = [data.labels.astype(int).astype(str), *data.numbers.T.astype(str)]
    for ids, lengths in zip(data.ids.tolist(), data.lengths.tolist(), strict=True):
        columns.append(["|".join(map(str, bag[:n])) for bag, n in zip(ids, lengths, strict=True)])
    names = ["label", *(f"I{i + 1}" for i in range(NUMBERS)), *(f"C{i + 1}" for i in range(TABLES))]
    rows = [names, *zip(*columns, strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in rows))


def config(data: Path, rate: float) -> dict[str, Any]:
    """rankflow's, but for its length and its logging."""
    names = [f"C{i + 1}" for i in range(TABLES)]
    uniform = {"type": "random_uniform", "minval": -INIT_RANGE, "maxval": INIT_RANGE}
    table: dict[str, Any] = {
        "input_dim": ROWS,
        "output_dim": DIM,
        "embeddings_initializer": uniform,
    }
    tables = [{"layer": "embedding", "name": f"table_{n}", "input": n} | table for n in names]
    for bag in tables[-BAGS:]:
        bag["combiner"] = "sum"
    bottom = [{"layer": "dense", "units": units, "activation": "relu"} for units in BOTTOM[1:]]
    bottom[0]["input"], bottom[-1]["name"] = "numbers", "bottom"
    adagrad = {"learning_rate": rate, "initial_accumulator_value": INITIAL_ACCUMULATOR}
    return {
        "seed": SEED,
        "data": {"train": str(data)},
        "inputs": {
            "numbers": {"columns": [f"I1..I{NUMBERS}"]},
            **{name: {"type": "integer", "split": "|"} for name in names[-BAGS:]},
        },
        "model": [
            *tables,
            *bottom,
            {
                "layer": "dot_interaction",
                "name": "pairs",
                "input": ["bottom", *(layer["name"] for layer in tables)],
            },
            {"layer": "concat", "input": ["bottom", "pairs"]},
            *({"layer": "dense", "units": units, "activation": "relu"} for units in TOP[1:-1]),
            {"layer": "dense", "units": 1},
        ],
        "loss": {"type": "sigmoid_cross_entropy", "target": "label"},
        "optimizer": {
            "type": "adagrad",
            **adagrad,
            "groups": [{"variables": "*/embeddings", "type": "rowwise_adagrad", **adagrad}],
        },
    }
