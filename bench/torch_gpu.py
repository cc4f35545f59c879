"""One workload with PyTorch on one GPU, for gpu.py. Prints its figures as JSON.

PyTorch keeps all the data on the card, which favours it. Like rankflow, it reads each step's loss.
"""

from __future__ import annotations

import argparse
import itertools
import json
import time
from collections.abc import Callable

import torch
import torch_models
import workloads
from workloads import Workload

Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
SETTLING_STEPS = 3  # in which the libraries, the compiler and the optimizer set themselves up
EPSILON = 1e-10  # of PyTorch's Adagrad


def loss_function(model: torch.nn.Module, args: argparse.Namespace) -> Step:
    def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        with torch.autocast(
            args.device, torch.bfloat16, enabled=args.precision == "bfloat16", cache_enabled=False
        ):
            return torch.nn.functional.cross_entropy(model(x), y.flatten())

    if not args.variant.startswith("compile"):
        return loss_of
    mode = "reduce-overhead" if args.variant == "compile" else "default"
    compiled: Step = torch.compile(loss_of, mode=mode)
    return compiled


def usual_step(workload: Workload, model: torch.nn.Module, args: argparse.Namespace) -> Step:
    rate, loss_of = workload.learning_rate, loss_function(model, args)
    captured = args.variant.endswith("graphs")
    if workload.optimizer == "adamw":
        optimizer = torch_models.adamw(model, rate, fused=True, capturable=captured)
    elif workload.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), rate, fused=True, capturable=captured)
    elif workload.optimizer == "momentum":
        optimizer = torch.optim.SGD(model.parameters(), rate, workloads.MOMENTUM, fused=True)
    else:
        start = workloads.ADAGRAD_INITIAL_ACCUMULATOR
        optimizer = torch.optim.Adagrad(model.parameters(), rate, initial_accumulator_value=start)

    def step(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def fixed_shape_embed_step(workload: Workload, model: torch.nn.Module, loss_of: Step) -> Step:
    """Sparse gradients can be neither compiled nor captured, so this is Adagrad without them.

    An id's gradients are summed in a table of zeros. Each of its uses then writes the same row.
    """
    table, *dense = model.parameters()
    table.requires_grad_(False)
    start, rate = workloads.ADAGRAD_INITIAL_ACCUMULATOR, workload.learning_rate
    table_squares, *squares = (torch.full_like(p, start) for p in model.parameters())
    sums = torch.zeros_like(table)

    def step(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        ids = x.flatten()
        rows = table[ids].requires_grad_()
        loss = loss_of(rows.view(len(x), -1), y)
        of_rows, *gradients = torch.autograd.grad(loss, [rows, *dense])
        with torch.no_grad():
            total = sums.index_add_(0, ids, of_rows)[ids]
            sums.index_fill_(0, ids, 0)
            table_squares[ids] = square = table_squares[ids].addcmul_(total, total)
            table[ids] = rows.addcdiv(total, square.sqrt() + EPSILON, value=-rate)
            for weights, square, gradient in zip(dense, squares, gradients, strict=True):
                square.addcmul_(gradient, gradient)
                weights.addcdiv_(gradient, square.sqrt() + EPSILON, value=-rate)
        return loss

    return step


def capture(step: Step, x: torch.Tensor, y: torch.Tensor) -> Step:
    """The whole step as one CUDA graph, which reads copies of this batch."""
    fixed_x, fixed_y = x.clone(), y.clone()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(side):
        for _ in range(SETTLING_STEPS):
            step(fixed_x, fixed_y)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=side):
        loss = step(fixed_x, fixed_y)

    def replay(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        fixed_x.copy_(x)
        fixed_y.copy_(y)
        graph.replay()
        return loss

    return replay


def train(args: argparse.Namespace) -> dict[str, float]:
    torch.manual_seed(workloads.SEED)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    torch.backends.cudnn.allow_tf32 = args.precision == "tf32"
    workload = workloads.on_a_gpu(args.workload)
    model = torch_models.build(workload).to(args.device)
    batches = [
        (torch.from_numpy(x).to(args.device), torch.from_numpy(y).to(args.device))
        for x, y in workloads.batches(workload, workloads.DEFAULT_DATA, 0, 1)
    ]

    def first_batch_loss() -> float:
        with torch.no_grad():
            x, y = batches[0]
            return float(torch.nn.functional.cross_entropy(model(x), y.flatten()))

    first_loss = first_batch_loss()
    if workload.name == "embed" and args.variant != "eager":
        step = fixed_shape_embed_step(workload, model, loss_function(model[1:], args))
    else:
        step = usual_step(workload, model, args)
    if args.variant.endswith("graphs"):
        step = capture(step, *batches[0])
    feed = itertools.cycle(batches)

    def steps_per_s(seconds: float) -> float:
        start, count = time.monotonic(), 0
        while count < SETTLING_STEPS or time.monotonic() - start < seconds:
            step(*next(feed)).item()
            count += 1
        return count / (time.monotonic() - start)

    steps_per_s(0)
    steps_per_s(args.warmup)
    rate = steps_per_s(args.seconds) * workload.batch
    return {"examples_per_s": rate, "first_loss": first_loss, "final_loss": first_batch_loss()}


def memory_bytes_per_s() -> float:
    """Read and written together, by the best of ten copies of 1 GiB."""
    source = torch.zeros(1 << 28, device="cuda")
    target, best = torch.empty_like(source), float("inf")
    for _ in range(10):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        best = min(best, start.elapsed_time(end) / 1e3)
    return float(2 * source.nbytes / best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workload", help="without one, describes the card")
    add("--variant", choices=["eager", "graphs", "compile", "compile+graphs"], default="eager")
    add("--precision", choices=["float32", "tf32", "bfloat16"], default="float32")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries this script")
    add("--seconds", type=float, default=3)
    add("--warmup", type=float, default=0.5)
    args = parser.parse_args()
    if args.workload:
        print(json.dumps(train(args)))
    else:
        card = {"card": torch.cuda.get_device_name(), "bytes_per_s": memory_bytes_per_s()}
        print(json.dumps({"version": str(torch.__version__), **card}))


if __name__ == "__main__":
    main()
