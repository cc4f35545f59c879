"""Counts the least arithmetic that a workload's step needs, for methods that skip zeros or are
Winograd's. The zeros depend on the training, so PyTorch trains the model while they are counted."""

from __future__ import annotations

import argparse
import json
import math
from itertools import cycle, islice

import torch
import torch_models
import workloads
from torch import nn

# Zeros grow more common as training goes on, so they are counted about where a timed run ends.
STEPS = {"mlp": 1000, "embed": 250, "wide": 70, "cnn": 80, "resnet": 40, "mobilenet": 30}
COUNTED_STEPS = 10  # the last ones
WORKERS = 2


def density(tensor: torch.Tensor) -> float:
    return float(tensor.count_nonzero()) / int(tensor.numel())


class Counter:
    """A layer has three products: y from x, x's gradient from dy, and the weights' gradient
    from both. Each skips the zeros of its sparser factor or, if that saves more, makes one
    multiplication for all the taps of a filter, which is the limit of Winograd's method."""

    def __init__(self) -> None:
        self.flops = 0.0

    def __call__(self, layer: nn.Module, inputs: tuple[torch.Tensor], y: torch.Tensor) -> None:
        (x,) = inputs
        direct = 2 * y.numel() * layer.weight[0].numel()
        by_winograd = 1 / math.prod(layer.weight.shape[2:])
        by_x = min(density(x), by_winograd)

        def count(dy: torch.Tensor) -> None:
            by_dy = min(density(dy), by_winograd)
            self.flops += direct * (by_x + by_dy * x.requires_grad + min(by_x, by_dy))

        y.register_hook(count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=STEPS, required=True)
    parser.add_argument("--steps", type=int, help="before those that are counted")
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    torch.manual_seed(workloads.SEED)
    workload = workloads.WORKLOADS[args.workload]
    model = torch_models.build(workload)
    optimizer = torch_models.optimizer(workload, model)
    feed = cycle(workloads.batches(workload, workloads.DEFAULT_DATA, 0, 1))

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            for x, y in islice(feed, WORKERS):
                loss = nn.functional.cross_entropy(model(torch.from_numpy(x)), torch.from_numpy(y))
                (loss / WORKERS).backward()
            optimizer.step()

    train(STEPS[workload.name] if args.steps is None else args.steps)
    counter = Counter()
    for layer in model.modules():
        if isinstance(layer, (nn.Linear, nn.Conv2d)):
            layer.register_forward_hook(counter)
    train(COUNTED_STEPS)
    examples = COUNTED_STEPS * WORKERS * workload.batch
    print(json.dumps({"flops_per_example": round(counter.flops / examples)}))


if __name__ == "__main__":
    main()
