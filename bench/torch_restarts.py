"""The demo's job for torchrun, which resumes from its own checkpoint. See restarts.py."""

import argparse
import itertools
import json
import os
import time
from pathlib import Path

import torch
import torch_models
import workloads
from torch import distributed


def join_ranks(folder: Path) -> None:
    # The launcher's store outlives an attempt, and may still hold the addresses of the dead ranks.
    store, rank, size = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    ranks = [None] * size
    distributed.all_gather_object(ranks, {"pid": os.getpid()})
    if rank == 0:
        (folder / "ranks.partial").write_text(json.dumps(ranks))
        (folder / "ranks.partial").replace(folder / "ranks.json")


def train(folder: Path, log_every: int, save_seconds: float) -> None:
    rank, workload = distributed.get_rank(), workloads.WORKLOADS["mlp"]
    model = torch_models.build(workload)
    optimizer, done = torch_models.optimizer(workload, model), 0
    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        weights, moments, done = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    replica = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    shares = workloads.batches(workload, workloads.DEFAULT_DATA, rank, distributed.get_world_size())
    batches = [tuple(map(torch.from_numpy, pair)) for pair in shares]

    with open(folder / "metrics.jsonl" if rank == 0 else os.devnull, "w", buffering=1) as log:
        saved_at = time.monotonic()
        for step in itertools.count(done + 1):
            x, y = batches[step % len(batches)]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(replica(x), y).backward()
            optimizer.step()
            if step % log_every == 0:
                print(json.dumps({"step": step}), file=log)
            if rank == 0 and time.monotonic() > saved_at + save_seconds:
                torch.save((model.state_dict(), optimizer.state_dict(), step), folder / "partial")
                (folder / "partial").replace(checkpoint)
                saved_at = time.monotonic()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("log_every", type=int)
    parser.add_argument("save_seconds", type=float)
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    args.folder.mkdir(exist_ok=True)
    join_ranks(args.folder)
    train(args.folder, args.log_every, args.save_seconds)


if __name__ == "__main__":
    main()
