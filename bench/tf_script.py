"""examples/tf1/between_graph.py, unchanged, on rankflow and on TensorFlow's gRPC servers in turn.

That is the `mlp` workload, on 2 synchronous workers and 1 server. Short trials first choose
TensorFlow's fastest settings. Run it with a Python that has TensorFlow."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import median

import harness
import workloads

HERE = Path(__file__).resolve().parent
WORKERS = 2
SHARE = max(harness.CORES // WORKERS, 1)
RANKFLOW = ("-m", "rankflow.tensorflow")
TENSORFLOW = (str(HERE / "tf_tasks.py"),)

Variant = tuple[bool, int]  # resource variables or not, and the inter-op threads
VARIANTS = list(product((False, True), sorted({1, 2, harness.CORES})))


def rate(launcher: tuple[str, ...], steps: int, variant: Variant = (False, 1)) -> float:
    """Examples a second, after the script's own warm-up."""
    command = [sys.executable, *launcher, f"--workers={WORKERS}", "--ps=1"]
    command += [str(HERE.parent / "examples/tf1/between_graph.py"), f"--steps={steps}"]
    command += [f"--data={workloads.DEFAULT_DATA}", f"--threads={SHARE}"]
    command += [f"--resource_variables={variant[0]}"]
    settings = {
        "PYTHONPATH": str(HERE.parent / "python"),
        "TF_NUM_INTEROP_THREADS": str(variant[1]),
    }
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    rates = re.findall(r"^(\d+) examples/s", result.stderr, re.MULTILINE)
    losses = list(map(float, re.findall(r"loss (\S+)", result.stdout)))
    if result.returncode or not rates or not losses[-1] < losses[0] / 2:
        sys.exit(f"{' '.join(command)} failed, or did not learn:\n{result.stdout}{result.stderr}")
    return median(map(float, rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600, help="in a round; a trial has a third")
    args = parser.parse_args()
    best = max(VARIANTS, key=lambda variant: rate(TENSORFLOW, args.steps // 3, variant))
    print(f"TensorFlow: {'resource' if best[0] else 'ref'} variables, {best[1]} inter-op threads")
    pairs = []
    for turn in range(args.rounds):
        order = (RANKFLOW, TENSORFLOW) if turn % 2 else (TENSORFLOW, RANKFLOW)
        rates = {launcher: rate(launcher, args.steps, best) for launcher in order}
        pairs.append((rates[RANKFLOW], rates[TENSORFLOW]))
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = map(median, zip(*pairs, strict=True))
    print(
        f"rankflow {ours:,.0f} examples/s, TensorFlow {theirs:,.0f}: "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
