"""`cluster.ps_holds: tables`, and what `plan` and the memory check say of each kind of memory."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import GPU, rankflow
from training import (
    RUN,
    assert_one_message,
    assert_same_bits,
    read_group,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_mlp,
)

TABLES = "cluster.ps_holds=tables"
ROWS, DIM, UNITS = 600, 16, 200
TABLE_BYTES = 4 * ROWS * DIM
DENSE_BYTES = 4 * (DIM * UNITS + UNITS + UNITS * 2 + 2)


def write_job(rows=ROWS):
    ids = np.arange(96) % 12
    write_h5("train.h5", {"id": ids * 7, "y": ids % 2})
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [
                {"layer": "embedding", "input": "id", "input_dim": rows, "output_dim": DIM},
                {"layer": "flatten"},
                {"layer": "dense", "name": "fc", "units": UNITS, "activation": "relu"},
                {"layer": "dense", "units": 2},
            ],
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "metrics": ["accuracy"],
            "optimizer": {"type": "adam", "learning_rate": 0.02, "global_clipnorm": 0.1},
            "train": {"batch_size": 12, "epochs": 3},
        }
    )


def plan(flags):
    return json.loads(rankflow("plan", "job.yaml", "--json", *flags.split()).stdout)


def test_servers_hold_only_tables_and_no_bit_changes_when_a_run_moves_between_layouts():
    write_job()
    train("--workers 2 --ps 1 --out all")
    train(f"--workers 2 --ps 1 {TABLES} train.epochs=1")
    files = sorted(RUN.glob("checkpoints/step-8/shard-*.h5"))
    has_dense = [any("fc/" in name for name in read_group(path, "/")) for path in files]
    assert has_dense == [False, True, True]

    train("--workers 2 train.epochs=2")
    train(f"--workers 2 --ps 2 {TABLES} --transport mpi")
    assert_same_bits(weights(), weights("all"))


@pytest.mark.parametrize("flags", ["--mode async", "--mode ssp", "train.backup_workers=1"])
def test_workers_that_do_not_wait_for_each_other(flags):
    write_job()
    train(f"--workers 2 --ps 1 {TABLES} {flags} train.epochs=10")
    assert summary()["metrics"]["accuracy"] > 0.9


@pytest.mark.gpu
@pytest.mark.parametrize("workers", [1, 2])
def test_gpus_hold_the_rest(workers):
    write_job()
    layout = f"--device {GPU} --workers {workers} --ps 1"
    train(f"{layout} --out all")
    train(f"{layout} {TABLES}")
    assert_same_bits(weights(), weights("all"))


def test_plan_shows_gpu_memory_without_a_card():
    write_job()
    *workers, server = plan(f"--device cuda --workers 2 --ps 1 --set {TABLES}")["ranks"]
    assert sum(rank["gpu_variable_bytes"] for rank in workers) == 3 * DENSE_BYTES  # with Adam's
    assert all(rank["gpu_buffer_bytes"] and rank["pinned_buffer_bytes"] for rank in workers)
    assert server["variable_bytes"] == pytest.approx(3 * TABLE_BYTES, abs=16)
    assert server["gpu_variable_bytes"] == server["gpu_buffer_bytes"] == 0


def test_plan_takes_the_hosts_from_a_hostfile():
    write_job()
    Path("hosts").write_text("# ours\na slots=2\r\n\nb:1\na\tslots=1 max_slots=9\nc slots=8\n")
    assert [plan(f"--workers {n} --hostfile hosts")["hosts"] for n in (2, 3, 4, 5)] == [1, 2, 2, 3]
    refused = rankflow("plan", "job.yaml", "--ps", 1, "--hosts", 2, "--transport", "shm", status=2)
    assert_one_message(refused, "shm cannot reach")


def test_too_little_gpu_memory_is_refused_with_the_bytes_that_plan_shows():
    write_mlp(features=200, units=200)
    layout = "--device sim --workers 2"
    needs = [r["gpu_variable_bytes"] + r["gpu_buffer_bytes"] for r in plan(layout)["ranks"]]
    memory = f"memory={sum(needs) - 1}"
    result = train(layout, env={"RANKFLOW_SIM": f"gpus=1,{memory}"}, status=2)
    assert_one_message(result, "too big for GPU 0", "its 2 workers need")
    assert int(re.search(r"\((\d+) bytes\)", result.stderr)[1]) == sum(needs)
    assert not RUN.exists()
    train(f"{layout} train.steps=1", env={"RANKFLOW_SIM": f"gpus=2,{memory}"})


def test_a_table_may_be_larger_than_the_gpu():
    write_job(rows=40_000)
    small = {"RANKFLOW_SIM": f"memory={4 * 40_000 * DIM // 2}"}
    assert_one_message(train("--device sim", env=small, status=2), "too big for GPU 0")
    train(f"--device sim --ps 1 {TABLES} train.steps=2", env=small)
