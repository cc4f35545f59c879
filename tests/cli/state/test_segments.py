"""Saves that write only the rows of a table that have changed."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import rankflow
from segments import read_table, segment_paths
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    read_group,
    train,
    weights,
    write_config,
    write_h5,
)

BATCH, STEPS, DIM, ROWS = 200, 8, 32, 40000  # a fixed table of 4.9 MiB
TABLE = "variables/t/embeddings"
KINDS = {"key": {"evict_after": 6}, "integer": {"input_dim": ROWS}}


def write_job(kind, ids=None):
    """By default, every example has an id of its own."""
    random = np.random.default_rng(5)
    ids = random.permutation(ROWS)[: BATCH * STEPS] if ids is None else ids
    write_h5("train.h5", {"x": ids, "y": random.normal(size=(len(ids), DIM)).astype("f4")})
    table = {"layer": "embedding", "name": "t", "input": "x", "output_dim": DIM}
    write_config(
        {
            "data": {"train": "train.h5"},
            "inputs": {"x": {"type": kind}},
            "model": [table | KINDS[kind]],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "adagrad", "learning_rate": 1},
            "train": {"batch_size": BATCH, "steps": STEPS, "shuffle": False},
            "checkpoint": {"every_steps": 1, "keep": 100},
        }
    )
    return ids.reshape(-1, BATCH)


def checkpoint(step, run=RUN):
    return Path(run) / f"checkpoints/step-{step}"


def keys_in(paths, name="keys"):
    return sorted(key for path in paths for key in read_group(path, TABLE)[name].tolist())


def assert_holds_the_model(folder):
    table = read_table(folder, TABLE)
    assert np.array([*table.values()]).tobytes() == weights()["t/embeddings"].tobytes()


@pytest.mark.parametrize("kind", KINDS)
def test_a_save_writes_only_what_changed_and_each_checkpoint_stands_alone(kind):
    batches = write_job(kind)
    train("--ps 2 train.steps=4")
    train("--ps 3")
    for step in range(2, STEPS + 1):
        old, new = segment_paths(checkpoint(step - 1)), segment_paths(checkpoint(step))
        assert all(map(os.path.samefile, old, new))
        assert keys_in(new[len(old) :]) == sorted(batches[step - 1])
        removed = sorted(batches[step - 7]) if kind == "key" and step > 6 else []
        assert keys_in(new[len(old) :], "removed") == removed
    assert_holds_the_model(checkpoint(STEPS))

    for step, layout in [(3, "--ps 1"), (7, "")]:
        shutil.copytree(checkpoint(step), checkpoint(step, f"from{step}"))
        shutil.rmtree(checkpoint(step))
        assert f"resuming from step {step}" in train(f"{layout} --out from{step}").stderr
        assert_same_bits(weights(f"from{step}"), weights())


def test_dead_rows_and_long_chains_are_dropped():
    write_job("key", np.arange(BATCH))
    train("train.steps=12")
    assert max(len(segment_paths(checkpoint(step))) for step in range(1, 13)) <= 3
    assert_holds_the_model(checkpoint(12))

    shutil.rmtree(RUN)
    write_job("integer")
    train("train.steps=35 checkpoint.keep=4")
    lengths = [len(segment_paths(checkpoint(step))) for step in checkpoint_steps()]
    assert lengths == [32, 1, 2, 3]
    assert_holds_the_model(checkpoint(35))


def flip_a_byte(path):
    with open(path, "r+b") as file:
        file.seek(-9, os.SEEK_END)
        byte = file.read(1)[0]
        file.seek(-9, os.SEEK_END)
        file.write(bytes([byte ^ 1]))


def test_a_damaged_segment_spoils_only_the_checkpoints_that_share_it():
    write_job("key")
    train("--out whole")
    train("train.steps=5")
    flip_a_byte(checkpoint(3) / "segment-2.h5")
    assert "segment-2.h5" in rankflow("inspect", checkpoint(5), status=None).stderr
    assert "resuming from step 2" in train().stderr
    assert_same_bits(weights(), weights("whole"))

    (checkpoint(STEPS) / "segment-0.h5").unlink()
    shutil.copytree(checkpoint(STEPS), checkpoint(STEPS, "alone"))
    assert_one_message(train("--out alone", status=2), "segment-0.h5")


def test_the_index_describes_the_table():
    write_job("key")
    train()
    with h5py.File(checkpoint(STEPS) / "index.h5") as index:
        assert index.attrs["format_version"] == 2
        assert TABLE not in index
        assert index[f"tables/{TABLE}"].shape == (0, DIM)
        want = {"rows": 6 * BATCH, "keyed": 1, "bfloat16": 0, "steps": STEPS, "sightings": 0}
        assert dict(index[f"tables/{TABLE}"].attrs) == want
