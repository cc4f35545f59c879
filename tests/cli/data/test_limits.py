"""Values that are not finite, and input that is past a limit or too big for memory."""

import gzip
import resource
import struct
from pathlib import Path

import numpy as np
import pytest
from training import (
    RUN,
    assert_one_message,
    checkpoint_steps,
    read_group,
    train,
    write_config,
    write_h5,
    write_mlp,
)

CAP = 1 << 30


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


# ---- Gradients ----


@pytest.mark.parametrize(
    "flags",
    [
        "--workers 2 --ps 2",
        "--workers 2 optimizer.global_clipnorm=1",
        "--workers 2 --ps 1 train.backup_workers=1",
        "--workers 2 --ps 1 --mode async optimizer.clipvalue=1",
        "--workers 1",
    ],
)
def test_a_gradient_that_overflows_under_a_finite_loss(flags):
    """With a zero kernel the loss is y squared, and the kernel's gradient is -2 x y."""
    x, y = np.zeros((40, 3000), "f4"), np.zeros(40, "f4")
    x[23, -1], y[23] = 1e38, 1e3  # in the second half of the sixth batch
    if "backup" in flags:  # either worker may miss that step
        x[21], y[21] = x[23], y[23]
    write_h5("train.h5", {"x": x, "y": y})
    dense = {"layer": "dense", "name": "fc", "input": "x", "units": 1}
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [dense | {"kernel_initializer": "zeros"}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "sgd",
            "train": {"batch_size": 4, "shuffle": False},
            "checkpoint": {"every_steps": 2},
        }
    )
    rank = (
        "0 at step 6"
        if flags == "--workers 1"
        else ""
        if "async" in flags or "backup" in flags
        else "1 at step 6"
    )
    result = train(flags, status=1)
    assert_one_message(result, f'rankflow: the gradient of "fc/kernel" is infinite on rank {rank}')
    for step in checkpoint_steps():
        saved = read_group(RUN / f"checkpoints/step-{step}/index.h5", "variables")
        assert all(np.isfinite(value).all() for value in saved.values())


def test_a_gradient_of_table_rows():
    write_h5("train.h5", {"id": np.arange(8), "y": np.array([0] * 7 + [1e3], "f4")})
    table = {"input_dim": 8, "output_dim": 1, "embeddings_initializer": "zeros"}
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": [
                {"layer": "embedding", "name": "table", "input": "id", **table},
                {"layer": "rescale", "scale": 1e38},
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "adagrad",
            "train": {"batch_size": 4, "shuffle": False},
        }
    )
    message = 'the gradient of "table/embeddings" is infinite on rank 1 at step 2'
    assert_one_message(train("--workers 2 --ps 1", status=1), message)


# ---- Memory ----


@pytest.mark.parametrize(
    ("units", "flags", "rank"), [(20_000_000, "", 0), (20_000_000, "--ps 1", 1), (2**31 - 1, "", 0)]
)
def test_a_model_too_big_for_a_rank(units, flags, rank):
    write_mlp(units=units)
    result = train(flags, status=2, preexec_fn=capped)
    assert_one_message(result, f"the model is too big: rank {rank} on ", "needs at least")
    variables = 3 * 4 * (9 * units + 3)  # with Adam's two slots
    needed = int(result.stderr.partition(" bytes)")[0].rpartition("(")[2])
    assert 2 * variables <= needed < 2 * variables + 1000
    assert not RUN.exists()


def test_a_model_too_big_for_the_host():
    """Each of four servers would fit by itself."""
    lines = Path("/proc/meminfo").read_text().splitlines()
    memory = {line.split()[0]: 1024 * int(line.split()[1]) for line in lines}
    free = memory["MemAvailable:"] + memory["SwapFree:"]
    write_mlp(features=1000, units=2 * free // (2 * 3 * 4 * 1000))
    assert_one_message(train("--ps 4", status=2), "the model is too big", " at least ")


# ---- Files ----


def gzipped(start, filler, copies):
    """Gzip files may be joined end to end, which makes a big one quickly."""
    return gzip.compress(start) + gzip.compress(filler * ((1 << 24) // len(filler))) * copies


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", lambda: gzipped(b"x,y\n1,2\n", b"7", 200), "t.csv.gz:3: the line is longer"),
        ("t.csv", lambda: b"x,y\r" + b"7" * ((16 << 20) + 1) + b"\r", "limit of 16.0 MiB"),
        ("t.csv", lambda: b"x,y\n" + b"," * (1 << 20), "t.csv:2: the row has more cells than"),
        ("t.csv.gz", lambda: gzipped(b'x,y\n"', b"1,2\n", 200), "t.csv.gz:2: column 1: the quote"),
        ("t.idx", lambda: struct.pack(">HBBII", 0, 8, 2, 2**31, 2**16), "t.idx is truncated"),
        ("t.gz", lambda: gzip.compress(struct.pack(">HBBII", 0, 8, 2, 2**31, 9)), "is truncated"),
    ],
)
def test_a_file_past_a_limit_is_refused_under_a_cap(name, content, message):
    Path(name).write_bytes(content())
    write_mlp(data={"train": {"x": name, "y": name}})
    assert_one_message(train(status=2, preexec_fn=capped), message)
