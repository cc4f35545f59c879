"""The least that a workload's step must compute, and must move to and from memory."""

from __future__ import annotations

from statistics import fmean

import numpy as np
import workloads
from workloads import Workload

FLOAT_BYTES = 4
STATE_COPIES = {"momentum": 1, "adagrad": 1, "adam": 2}


def products(workload: Workload) -> list[tuple[int, int]]:
    """For each layer, its weights and the places in an example at which they are applied."""
    dense = [(rows * columns, 1) for rows, columns in workload.dense_shapes]
    if workload.name != "cnn":
        return dense
    channels = enumerate(workloads.CNN_CHANNELS)
    return [(5 * 5 * into * out, (28 >> i) ** 2) for i, (into, out) in channels] + dense


def flops_per_example(workload: Workload) -> int:
    """Three products a layer: its output and two gradients. The pixels need no gradient."""
    flops = [2 * weights * places for weights, places in products(workload)]
    return 3 * sum(flops) - (0 if workload.name == "embed" else flops[0])


def bytes_per_step(workload: Workload, batch: int) -> float:
    """The forward pass reads each weight, and the update reads and writes it and its state."""
    weights: float = sum(count for count, _ in products(workload))
    if workload.name == "embed":
        ids, _ = workloads.zipf_ids(slice(None))
        rows = fmean(len(np.unique(ids[i : i + batch])) for i in range(0, len(ids), batch))
        weights += rows * workloads.EMBED_DIM
    return FLOAT_BYTES * weights * (1 + 2 * (1 + STATE_COPIES[workload.optimizer]))
