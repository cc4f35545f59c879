"""A small click log, and a job that uses each kind of column, for comparing formats with CSV."""

import numpy as np
from mirror import write_csv
from training import assert_same_bits, train, weights, write_config


def click_rows(count=300):
    """None is a gap."""
    random = np.random.default_rng(4)

    def row(i):
        genres = [f"género {n} of many" for n in random.integers(0, 9, i % 5)]
        return {
            "price": None if i % 7 == 3 else float(np.float32(random.normal())),
            "user": int(random.integers(0, 20)) + 2**60,
            "city": None if i % 9 == 0 else ["Oslo", "NA", "Lima"][i % 3],
            "genres": genres,
            "shares": [int(n) / 4 for n in random.integers(1, 9, len(genres))],
            "place": [int(n) / 8 for n in random.integers(-9, 9, 3)],
            "y": i % 2,
        }

    return [row(i) for i in range(count)]


def write_click_job(rows):
    """Also writes the rows to clicks.csv."""

    def cell(value):
        return "|".join(map(str, value)) if isinstance(value, list) else value

    write_csv("clicks.csv", [list(rows[0]), *([*map(cell, row.values())] for row in rows)])

    def table(name, **keys):
        return {"layer": "embedding", "name": f"of_{name}", "input": name, "output_dim": 2, **keys}

    inputs = {
        "price": {"fill": "mean"},
        "user": "category",
        "city": {"type": "category", "fill": "nowhere"},
        "genres": "category",
    }
    model = [table("user"), table("city"), table("genres", combiner="mean", weights="shares")]
    model += [{"layer": "concat", "input": ["of_user", "of_city", "of_genres", "price", "place"]}]
    config = {
        "data": {"train": "clicks.csv"},
        "inputs": inputs,
        "model": [*model, {"layer": "dense", "units": 1}],
        "loss": {"type": "sigmoid_cross_entropy", "target": "y"},
        "optimizer": "adagrad",
        "train": {"batch_size": len(rows) // 4},
    }
    write_config(config)


def assert_trains_as_csv(*files):
    """The CSV file needs `split`, and the others do not."""
    splits = " ".join(f'inputs.{name}.split="|"' for name in ("genres", "shares", "place"))
    train(f"--out runs/csv {splits}")
    for i, file in enumerate(files):
        train(f"--out runs/{i} data.train={file}")
        assert_same_bits(weights(f"runs/{i}"), weights("runs/csv"))
