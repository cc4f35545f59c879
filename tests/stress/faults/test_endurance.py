"""Very large tensors, and very long runs."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import finish, run_rank_test
from training import RUN, pids, start_training, wait_until, write_mlp

GIB = 2**30
COPIES = 4  # the worker's, the one in transit, the variable, and the one that is being saved


def kibibytes(path, field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(path).read_text())[1])


@pytest.mark.parametrize("transport", ["mpi", "auto"])
@pytest.mark.parametrize("size", [2 * GIB + 5, 4 * GIB + 5])
def test_a_tensor_past_the_range_of_32_bits(size, transport, monkeypatch):
    free = 1024 * kibibytes("/proc/meminfo", "MemAvailable")
    if free < COPIES * size + GIB or shutil.disk_usage(".").free < size + GIB:
        pytest.skip(f"it needs {COPIES * size // GIB + 1} GiB of memory, and room for the file")
    monkeypatch.setattr("harness.DEADLINE", 900)
    env = {"TENSOR_BYTES": str(size), "RANKFLOW_TEST_TRANSPORT": transport}
    try:
        run_rank_test("large_tensors", 2, env)
        with h5py.File(f"large-{size}/index.h5") as file:
            for first in (0, 2 * GIB - 5, size - 10):
                offsets = np.arange(first, first + 10, dtype="u8")
                want = offsets * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(56)
                assert list(file["variables/v"][first : first + 10]) == list(want)
    finally:
        shutil.rmtree(f"large-{size}", ignore_errors=True)


def saved_step():
    return max((int(path.name[5:]) for path in RUN.glob("checkpoints/step-*")), default=0)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_memory_is_flat_over_100000_steps(mode):
    """With a log line every 100 steps, an evaluation every 250 and a checkpoint every 1000."""
    write_mlp(examples=2000, checkpoint={"every_steps": 1000, "keep": 2})
    process = start_training(f"--workers 2 --ps 1 --mode {mode} --quiet train.epochs=1000000")
    try:
        samples = []
        for step in range(10_000, 111_000, 1000):
            wait_until(lambda step=step: saved_step() >= step or process.poll() is not None)
            processes = [process.pid, *pids()]
            samples.append([kibibytes(f"/proc/{pid}/status", "RssAnon") for pid in processes])
    finally:
        process.terminate()
        finish(process, 75)
    growth = np.min(samples[-10:], axis=0) - np.min(samples[:10], axis=0)
    print(f"growth of the launcher and each rank, in KiB: {growth}")
    assert growth.max() < 512  # the smallest block of malloc's, lost once a step, makes 2800
