"""rankflow beside TensorFlow, PyTorch, TorchRec and Horovod, measured in turn: `make bench`.

Each section that is run replaces its part of the results file, and the other parts stay.
"""

from __future__ import annotations

import argparse
import json
import platform
import re
import sys
from pathlib import Path
from typing import Any

import harness
import report
import sides
from comparisons import BOUNDS, COMPARISONS, RATE, Rounds, sections_of
from sides import PEERS, Programs, Timing
from workloads import WORKLOADS, Workload

PYTHONS = ("tensorflow", "torch", "torchrec", "horovod")
TRIAL_SHARE = 0.4  # of a round's length, for trying a peer's variant

# The least by which a loss must fall. `embed` loses 3% in a run, and up to 1% by chance alone.
# A slow peer makes under 20 steps of `mobilenet`, whose loss has then only begun to fall.
LOSS_FALLS = {"embed": 0.02, "mobilenet": 0.02}
USUAL_LOSS_FALL = 0.1


def machine() -> dict[str, Any]:
    facts = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"^model name\s*: (.*)", facts, re.MULTILINE)
    # A virtual machine may give every generation of a CPU the same name.
    vectors = "AVX-512" if " avx512f" in facts else "AVX2" if " avx2" in facts else None
    cpu = names[0] if names else platform.machine()
    return {"cpu": cpu, "vectors": vectors, "cores": harness.CORES}


def load(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"machine": machine(), "versions": {}, "variants": {}, "workloads": {}}
    results: dict[str, Any] = json.loads(path.read_text())
    if results["machine"] != machine():
        sys.exit(
            f"{path} is from {results['machine']}, not {machine()}: remove it, or name another"
        )
    return results


def save(path: Path, results: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.rename(path)


def show(workload: Workload, what: str, sample: dict[str, Any]) -> None:
    figures = (f"{key} {value:g}" for key, value in sample.items())
    print(f"{workload.name}, {what}: {', '.join(figures)}", file=sys.stderr, flush=True)


def best_variant(programs: Programs, side: str, workload: Workload, timing: Timing) -> list[str]:
    trial = Timing(TRIAL_SHARE * timing.warmup, TRIAL_SHARE * timing.seconds)

    def rate(variant: list[str]) -> float:
        measured = float(sides.measure(programs, side, workload, trial, variant)[RATE])
        show(workload, f"{side} with {' '.join(variant)}", {RATE: measured})
        return measured

    return max(PEERS[side].variants, key=rate)


def run_workload(
    args: argparse.Namespace, programs: Programs, workload: Workload, results: dict[str, Any]
) -> Rounds:
    """Runs each side once a round, however many sections need it."""
    sections = {s: needs for s, needs in sections_of(workload.name).items() if s in args.sections}
    rounds: Rounds = {side: [] for needs in sections.values() for side in needs}
    timing = Timing(args.warmup, args.seconds)

    variants = results["variants"].setdefault(workload.name, {})
    for side in rounds:
        if side in PEERS and PEERS[side].variants and (args.retune or side not in variants):
            variants[side] = best_variant(programs, side, workload, timing)
            save(args.results, results)

    least_flops = results.setdefault("least_flops", {})
    if BOUNDS in sections and (args.retune or workload.name not in least_flops):
        least_flops[workload.name] = sides.least_flops(programs, workload)
        save(args.results, results)

    for number in range(args.rounds):
        # Back and forth, so that a drift in the machine's speed favours neither side.
        for side in list(rounds)[:: -1 if number % 2 else 1]:
            measured = sides.measure(programs, side, workload, timing, variants.get(side, ()))
            if side in PEERS:
                results["versions"][measured["peer"]] = measured["version"]
            sample = {key: measured[key] for key in report.FIGURES if key in measured}
            show(workload, side, sample)
            rounds[side].append(sample)

    if args.rounds:
        stored = results["workloads"].setdefault(workload.name, {})
        stored.update({s: {side: rounds[side] for side in needs} for s, needs in sections.items()})
        save(args.results, results)
    return rounds


def failures_to_learn(workload: Workload, rounds: Rounds) -> list[str]:
    kept = 1 - LOSS_FALLS.get(workload.name, USUAL_LOSS_FALL)
    return [
        f"{side} did not learn {workload.name}: "
        f"its loss went from {sample['first_loss']} to {sample['final_loss']}"
        for side, samples in rounds.items()
        for sample in samples
        if RATE in sample and not sample["final_loss"] < kept * sample["first_loss"]
    ]


def parse_arguments() -> argparse.Namespace:
    workloads, sections = list(WORKLOADS), [*COMPARISONS, BOUNDS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rankflow", type=Path)
    add("--results", type=Path, required=True, metavar="FILE.json")
    for peer in PYTHONS:
        add(f"--{peer}", type=Path, required=True, metavar="PYTHON")
    add("--workloads", nargs="+", choices=workloads, default=workloads)
    add("--sections", nargs="+", choices=sections, default=sections)
    add("--rounds", type=int, default=3, help="0 only finds the peers' best variants")
    add("--seconds", type=float, default=3, help="length of a run's timed part")
    add("--warmup", type=float, default=0.5, help="seconds of untimed steps")
    add("--retune", action="store_true", help="find the best variants again, though they are known")
    args = parser.parse_args()
    if args.rounds < 0 or args.seconds <= 0 or args.warmup < 0:
        parser.error("--seconds must be positive, and --rounds and --warmup not negative")
    if not any(s in args.sections for name in args.workloads for s in sections_of(name)):
        parser.error("none of those sections applies to those workloads")
    return args


def main() -> None:
    args = parse_arguments()
    harness.loopback_only()  # MPI over TCP listens on every interface too
    programs = Programs(args.rankflow, {peer: getattr(args, peer) for peer in PYTHONS})
    results = load(args.results)
    failures = []
    for name in args.workloads:
        rounds = run_workload(args, programs, WORKLOADS[name], results)
        failures += failures_to_learn(WORKLOADS[name], rounds)
    print("\n\n".join(report.tables(results).values()))
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
