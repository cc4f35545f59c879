"""TorchRec's DLRM on gloo, with tables that FBGEMM's fused CPU kernels look up and update."""

from __future__ import annotations

import argparse
import itertools
import os
from typing import Any

import dlrm
import harness
import numpy as np
import workloads


def build(workload: workloads.Workload, sharding: str) -> tuple[Any, Any]:
    """Return the model, whose backward pass updates its tables, and the other layers' optimizer."""
    import torch
    import torchrec
    from fbgemm_gpu.split_embedding_configs import EmbOptimType
    from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
    from torchrec.distributed.planner import EmbeddingShardingPlanner, Topology
    from torchrec.distributed.planner.types import ParameterConstraints
    from torchrec.models.dlrm import DLRM

    tables = [
        torchrec.EmbeddingBagConfig(
            name=f"table{i}",
            num_embeddings=dlrm.ROWS,
            embedding_dim=dlrm.DIM,
            feature_names=[f"C{i}"],
            weight_init_min=-dlrm.INIT_RANGE,
            weight_init_max=dlrm.INIT_RANGE,
        )
        for i in range(dlrm.TABLES)
    ]
    bags = torchrec.EmbeddingBagCollection(tables, device=torch.device("meta"))
    model = DLRM(bags, dlrm.NUMBERS, list(dlrm.BOTTOM[1:]), list(dlrm.TOP[1:]))
    dense = []
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.xavier_uniform_(layer.weight)
            torch.nn.init.zeros_(layer.bias)
            dense += [layer.weight, layer.bias]

    rate = workload.learning_rate
    update = {"optimizer": EmbOptimType.EXACT_ROWWISE_ADAGRAD, "learning_rate": rate}
    sharders = [EmbeddingBagCollectionSharder(fused_params=update)]
    mean_bag = (1 + dlrm.LONGEST_BAG) / 2  # by which the planner balances the ranks
    constraints = {
        table.name: ParameterConstraints(
            sharding_types=[sharding],
            compute_kernels=["fused"],
            pooling_factors=[mean_bag if i >= dlrm.TABLES - dlrm.BAGS else 1],
        )
        for i, table in enumerate(tables)
    }
    topology = Topology(torch.distributed.get_world_size(), "cpu")
    planner = EmbeddingShardingPlanner(topology, workload.batch, constraints=constraints)
    plan = planner.collective_plan(model, sharders, torch.distributed.group.WORLD)
    model = torchrec.distributed.DistributedModelParallel(
        model, device=torch.device("cpu"), plan=plan, sharders=sharders
    )
    return model, torch.optim.Adagrad(dense, rate, fused=True)


def run_worker(args: argparse.Namespace) -> None:
    # Imported here so that the launcher stays small and quick.
    import torch
    import torchrec

    torch.set_flush_denormal(True)
    torch.set_num_threads(args.threads)
    torch.manual_seed(workloads.SEED)
    store = (args.scratch / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=args.rank, world_size=args.workers)
    workload = workloads.WORKLOADS[args.workload]
    model, optimizer = build(workload, args.sharding)

    def tensors(batch: dlrm.Clicks) -> tuple[Any, Any]:
        ids = torchrec.KeyedJaggedTensor.from_lengths_sync(
            [f"C{i}" for i in range(dlrm.TABLES)],
            torch.tensor(np.concatenate(batch.ids_by_table())),
            torch.tensor(batch.lengths.ravel()),
        )
        return (torch.tensor(batch.numbers), ids), torch.tensor(batch.labels)

    batches = [tensors(batch) for batch in dlrm.batches(workload.batch, args.rank, args.workers)]
    count = itertools.count(1)

    def step(x: Any, y: Any) -> tuple[float, int]:
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(*x).squeeze(1), y)
        loss.backward()
        optimizer.step()
        return loss.item(), next(count)

    harness.measure(args, f"{torchrec.__version__} (torch {torch.__version__})", batches, step)


def main() -> None:
    parser = harness.training_parser(__doc__, ["dlrm"], ["sync"])
    parser.set_defaults(workload="dlrm", mode="sync")
    parser.add_argument("--sharding", choices=["table_wise", "column_wise"], default="table_wise")
    args = harness.parse_training(parser)
    if args.scratch:
        return run_worker(args)

    harness.loopback_only()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    with harness.scratch_folder() as scratch:
        ranks = range(args.workers)
        commands = [harness.child_command(scratch, f"--rank={rank}") for rank in ranks]
        harness.report_training("torchrec", args, scratch, commands)


if __name__ == "__main__":
    main()
