"""What one slow worker costs each mode: the mlp workload on 3 workers and 1 server."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from itertools import product
from math import log
from pathlib import Path
from statistics import median

import ours
from workloads import WORKLOADS

WORKERS = 3
MODES: dict[str, list[str]] = {
    "sync": [],
    "sync, 1 backup": ["--set", "train.backup_workers=1"],
    "ssp": ["--mode", "ssp"],
    "async": ["--mode", "async"],
}
UNTRAINED_LOSS = log(10)
PERIOD = 0.02  # seconds, of which the slow worker may run for a tenth


def throttle(job: subprocess.Popen[bytes], ranks: Path) -> None:
    while not ranks.exists() and job.poll() is None:
        time.sleep(0.001)
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = json.loads(ranks.read_text())[WORKERS - 1]["pid"]
        while job.poll() is None:
            os.kill(pid, signal.SIGSTOP)
            time.sleep(0.9 * PERIOD)
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.1 * PERIOD)


def batches_per_second(rankflow: Path, flags: list[str], seconds: float, slowed: bool) -> float:
    workload = WORKLOADS["mlp"]
    batch = WORKERS * workload.batch
    config = ours.config(rankflow, workload, batch)
    config["train"]["max_time"] = seconds
    with ours.launch(rankflow, config, [f"--workers={WORKERS}", "--ps=1", *flags]) as job:
        if slowed:
            throttle(job.process, job.folder / "run" / "ranks.json")
        if job.process.wait() != ours.STOPPED:
            job.fail("failed")
        summary = json.loads((job.folder / "run" / "summary.json").read_text())
        if not summary["metrics"]["loss"] < 0.75 * UNTRAINED_LOSS:
            job.fail("did not learn")
    return float(summary["examples_per_s"]) / batch


def spread(tops: list[float], bottoms: list[float], form: str) -> str:
    ratios = [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]
    return f"{median(ratios):{form}} ({min(ratios):{form}} to {max(ratios):{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankflow", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    rates: dict[tuple[str, bool], list[float]] = {
        case: [] for case in product(MODES, (False, True))
    }
    for _ in range(args.rounds):
        for (name, slowed), measured in rates.items():
            measured.append(batches_per_second(args.rankflow, MODES[name], args.seconds, slowed))
    for name in MODES:
        undisturbed, disturbed = rates[name, False], rates[name, True]
        print(
            f"{name}: {median(undisturbed):.1f} batches/s undisturbed, "
            f"{median(disturbed):.1f} with a slow worker: {spread(disturbed, undisturbed, '.0%')}"
        )
    for slowed, case in ((False, "undisturbed"), (True, "with a slow worker")):
        ratio = spread(rates["async", slowed], rates["sync", slowed], ".2f")
        print(f"async as a multiple of sync, {case}: {ratio}")


if __name__ == "__main__":
    main()
