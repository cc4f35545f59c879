"""rankflow beside TensorFlow: sync training on 2 workers and 1 server, measured in turn."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import product
from math import log
from pathlib import Path
from statistics import median
from typing import Any

from workloads import DEFAULT_DATA, MOMENTUM, WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
WORKERS = 2
TRANSPORTS = ("shm", "mpi")
UNTRAINED_LOSS = log(10)

# Both sides get the BLAS kernels that their library picks for this CPU.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


def run(command: Sequence[object], statuses: Sequence[int] = (0,)) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    if result.returncode not in statuses:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


def checked_rate(side: str, rate: float, loss: float) -> float:
    if not loss < 0.9 * UNTRAINED_LOSS:
        sys.exit(f"{side} did not learn: its loss is {loss}")
    return rate


def rankflow_config(workload: Workload, seconds: float) -> dict[str, Any]:
    *hidden, classes = workload.dense[1:]
    optimizer: dict[str, Any] = {
        "type": workload.optimizer,
        "learning_rate": workload.learning_rate,
    }
    if workload.optimizer == "momentum":
        optimizer["momentum"] = MOMENTUM
    images = DEFAULT_DATA / "train-images-idx3-ubyte.gz"
    labels = DEFAULT_DATA / "train-labels-idx1-ubyte.gz"
    return {
        "data": {"train": {"image": str(images), "label": str(labels)}},
        "model": [
            {"layer": "rescale", "input": "image", "scale": 1 / 255},
            {"layer": "flatten"},
            *({"layer": "dense", "units": units, "activation": "relu"} for units in hidden),
            {"layer": "dense", "units": classes},
        ],
        "loss": {"type": "softmax_cross_entropy", "target": "label"},
        "optimizer": optimizer,
        "train": {
            "batch_size": WORKERS * workload.batch,
            "epochs": 10**6,
            "max_time": seconds,
            "log_every": 10,
        },
    }


def measure_rankflow(rankflow: Path, workload: Workload, seconds: float, transport: str) -> float:
    """The rate covers every step, since rankflow is given no warm-up."""
    with tempfile.TemporaryDirectory() as scratch:
        config, out = Path(scratch, "job.yaml"), Path(scratch, "run")
        config.write_text(json.dumps(rankflow_config(workload, seconds)))
        cluster = ["--workers", WORKERS, "--ps", 1, "--transport", transport]
        run([rankflow, "train", config, "--out", out, *cluster], statuses=(75,))
        summary = json.loads((out / "summary.json").read_text())
        last_logged = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])
    return checked_rate("rankflow", summary["examples_per_s"], last_logged["loss"])


def measure_tensorflow(workload: Workload, seconds: float, settings: Sequence[str]) -> float:
    cluster = ["--mode", "sync", "--workers", WORKERS, "--ps", 1]
    script = [sys.executable, HERE / "tf_ps.py", "--workload", workload.name, "--seconds", seconds]
    result = json.loads(run([*script, *cluster, *settings]).splitlines()[-1])
    return checked_rate("TensorFlow", result["examples_per_s"], result["final_loss"])


def best_tensorflow_settings(workload: Workload, seconds: float) -> list[str]:
    choices = [
        [f"--variables={kind}", f"--inter-threads={threads}"]
        for kind, threads in product(("ref", "resource"), (1, 2))
    ]
    return max(choices, key=lambda settings: measure_tensorflow(workload, seconds, settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankflow", type=Path)
    parser.add_argument("--workloads", nargs="+", choices=["mlp", "wide"], default=["mlp", "wide"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()

    for name in args.workloads:
        workload = WORKLOADS[name]
        settings = best_tensorflow_settings(workload, args.seconds / 2)
        ours: dict[str, list[float]] = {transport: [] for transport in TRANSPORTS}
        theirs = []
        for _ in range(args.rounds):
            for transport, rates in ours.items():
                rates.append(measure_rankflow(args.rankflow, workload, args.seconds, transport))
            theirs.append(measure_tensorflow(workload, args.seconds, settings))
        print(f"{name}: TensorFlow {median(theirs):,.0f} examples/s with {' '.join(settings)}")
        for transport, rates in ours.items():
            ratios = [rate / other for rate, other in zip(rates, theirs, strict=True)]
            print(
                f"  {transport}: {median(rates):,.0f} examples/s, {median(ratios):.2f}x "
                f"({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
