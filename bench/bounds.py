"""The least that a workload's step must move to and from memory. torch_zeros.py counts the least
that it must compute."""

from __future__ import annotations

from math import prod
from statistics import fmean

import convnets
import numpy as np
import workloads
from workloads import Workload

FLOAT_BYTES = 4
STATE_COPIES = {"momentum": 1, "adagrad": 1, "adam": 2}


def kernel_shapes(workload: Workload) -> list[tuple[int, ...]]:
    front: list[tuple[int, ...]] = [u.kernel_shape for u in convnets.UNITS.get(workload.name, ())]
    if workload.name == "cnn":
        front = [(5, 5, *channels) for channels in workloads.CNN_CHANNELS]
    return [*front, *workload.dense_shapes]


def bytes_per_step(workload: Workload, batch: int) -> float:
    """The forward pass reads each weight, and the update reads and writes it and its state."""
    weights: float = sum(map(prod, kernel_shapes(workload)))
    if workload.name == "embed":
        ids, _ = workloads.zipf_ids(slice(None))
        rows = fmean(len(np.unique(ids[i : i + batch])) for i in range(0, len(ids), batch))
        weights += rows * workloads.EMBED_DIM
    return FLOAT_BYTES * weights * (1 + 2 * (1 + STATE_COPIES[workload.optimizer]))
