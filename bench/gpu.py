"""rankflow beside PyTorch on one GPU, at one precision, measured in turn: `make bench WHAT=gpu`."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

import bounds
import compare
import ours
import sides
import workloads
from comparisons import MODELS, RATE, Rounds
from workloads import WORKLOADS, Workload

OURS = "rankflow"
GPU_MODELS = (*MODELS, "gpt-small", "gpt2")
VARIANTS = ("eager", "graphs", "compile", "compile+graphs")
NO_CARD = 77  # the exit status of a skipped test, in automake's convention


def find_card(args: argparse.Namespace) -> str:
    """The name of the card that one worker takes. Exits if there is none."""
    doctor = [args.rankflow, "doctor", "--json", f"--device={args.device}"]
    report = subprocess.run(doctor, stdout=subprocess.PIPE, check=False).stdout
    gpus = json.loads(report)["machines"][0]["gpus"]
    if gpus["failure"]:
        print(f"The GPU benchmark is skipped: {gpus['failure']}")
        sys.exit(NO_CARD)
    return f"{gpus['cards'][gpus['takes']]['name']} ({gpus['software']})"


def run_torch(args: argparse.Namespace, *flags: str) -> dict[str, Any]:
    return sides.run([args.torch, sides.HERE / "torch_gpu.py", *flags])


def measure(args: argparse.Namespace, side: str, workload: Workload) -> dict[str, Any]:
    precision = f"--precision={args.precision}"
    if side != OURS:
        timing = f"--warmup={args.warmup}", f"--seconds={args.seconds}"
        return run_torch(
            args, f"--workload={workload.name}", f"--variant={side}", precision, *timing
        )
    flags = [f"--device={args.device}", precision]
    if workload.name not in ours.LONG_STEPS:
        flags += [f"--set=train.log_every={args.log_every}"]
    timed = {"seconds": args.seconds, "warmup": args.warmup}
    return ours.measure(args.rankflow, workload, flags, batch=workload.batch, **timed)


def run_workload(args: argparse.Namespace, workload: Workload) -> Rounds:
    rounds: Rounds = {side: [] for side in (OURS, *(VARIANTS if args.torch else ()))}
    for number in range(args.rounds):
        # Back and forth, so that a card that warms up favours neither side.
        for side in list(rounds)[:: -1 if number % 2 else 1]:
            rounds[side].append(measure(args, side, workload))
            compare.show(workload, side, rounds[side][-1])
    return rounds


def table(rates: dict[str, dict[str, float]]) -> str:
    rows = []
    for name, rate in rates.items():
        row = {"Examples/s": f"`{name}`"} | {side: f"{value:,.0f}" for side, value in rate.items()}
        if "eager" in rate:
            row["Against eager"] = f"{rate[OURS] / rate['eager']:.2f}x"
            row["Against the best"] = f"{rate[OURS] / max(rate[v] for v in VARIANTS):.2f}x"
        rows.append(row)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def wide_share_of_limit(examples_per_s: float, bytes_per_s: float) -> float:
    wide = WORKLOADS["wide"]
    return examples_per_s / wide.batch * bounds.bytes_per_step(wide, wide.batch) / bytes_per_s


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rankflow", type=Path)
    add("--torch", type=Path, metavar="PYTHON", help="without it, only rankflow is measured")
    add("--results", type=Path, metavar="FILE.json")
    add("--probe", action="store_true", help="only look for a card")
    add("--device", choices=["cuda", "sim"], default="cuda", help="sim only tries this script")
    add("--precision", choices=["float32", "tf32", "bfloat16"], default="float32")
    add("--workloads", nargs="+", choices=GPU_MODELS, default=GPU_MODELS)
    add("--rounds", type=int, default=3)
    add("--seconds", type=float, default=2, help="length of a run's timed part")
    add("--warmup", type=float, default=0.5, help="seconds of untimed steps")
    add("--log-every", type=int, default=100, help="steps between rankflow's log lines")
    args = parser.parse_args()
    if args.rounds < 1 or args.seconds <= 0 or args.warmup < 0:
        parser.error("--rounds and --seconds must be positive, and --warmup not negative")
    return args


def main() -> None:
    args = parse_arguments()
    card = find_card(args)
    if args.probe:
        return
    peer = run_torch(args) if args.torch else None
    measured = {name: run_workload(args, workloads.on_a_gpu(name)) for name in args.workloads}
    if args.results:
        results = {"card": card, "precision": args.precision, "torch": peer, "workloads": measured}
        compare.save(args.results, results)

    rates = {
        name: {side: median(s[RATE] for s in samples) for side, samples in rounds.items()}
        for name, rounds in measured.items()
    }
    beside = f", beside PyTorch {peer['version']} on {peer['card']}" if peer else ""
    print(f"{card} in {args.precision}{beside}; medians of {args.rounds}\n\n{table(rates)}")
    if peer and "wide" in rates:
        share = wide_share_of_limit(rates["wide"][OURS], peer["bytes_per_s"])
        print(f"\n`wide` reaches {share:.0%} of what {peer['bytes_per_s'] / 1e9:,.0f} GB/s allow.")
    failures = [
        failure
        for name, rounds in measured.items()
        for failure in compare.failures_to_learn(WORKLOADS[name], rounds)
    ]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
