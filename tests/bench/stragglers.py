"""What one slow worker costs each mode: the mlp workload on 3 workers and 1 server."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from compare import ENVIRONMENT, rankflow_config
from workloads import WORKLOADS

WORKERS = 3
MODES: dict[str, list[str]] = {
    "sync": [],
    "sync, 1 backup": ["--set", "train.backup_workers=1"],
    "ssp": ["--mode", "ssp"],
    "async": ["--mode", "async"],
}
PERIOD = 0.02  # seconds, of which the slow worker may run for a tenth


def throttle(job: subprocess.Popen[str], ranks: Path) -> None:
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
    config = rankflow_config(workload, seconds)
    config["train"]["batch_size"] = WORKERS * workload.batch
    with tempfile.TemporaryDirectory() as scratch:
        path, out = Path(scratch, "job.yaml"), Path(scratch, "run")
        path.write_text(json.dumps(config))
        words = [rankflow, "train", path, "--out", out, "--workers", WORKERS, "--ps", 1, *flags]
        with Path(scratch, "log").open("w+") as log:
            command = [str(word) for word in words]
            job = subprocess.Popen(command, env=ENVIRONMENT, stdout=log, stderr=log, text=True)
            if slowed:
                throttle(job, out / "ranks.json")
            if job.wait() != 75:
                log.seek(0)
                sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        summary = json.loads((out / "summary.json").read_text())
    return float(summary["examples_per_s"]) / (WORKERS * workload.batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankflow", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    for name, flags in MODES.items():
        pairs = [
            [batches_per_second(args.rankflow, flags, args.seconds, slow) for slow in (False, True)]
            for _ in range(args.rounds)
        ]
        kept = [slowed / undisturbed for undisturbed, slowed in pairs]
        print(
            f"{name}: {median(pair[0] for pair in pairs):.1f} batches/s undisturbed, "
            f"{median(pair[1] for pair in pairs):.1f} with a slow worker: "
            f"{median(kept):.0%} ({min(kept):.0%} to {max(kept):.0%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
