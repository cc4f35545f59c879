"""What the default logging costs on the `mlp` workload: runs with it and without, in turn."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

CONFIG = Path(__file__).resolve().parents[1] / "configs/fashion-mlp.yaml"
WORKLOAD = ["train.epochs=2", "data.validation=null", "optimizer.schedule=null"]
NO_LOGGING = ["logging.tensorboard=false", "logging.quiet=true", "train.log_every=1000000"]
LAYOUTS = {"1 worker": (1, "colocated"), "2 workers, 1 server": (2, 1)}


def train(rankflow: str, workers: int, servers: object, settings: list[str]) -> Any:
    settings = [*WORKLOAD, f"train.batch_size={128 * workers}", *settings]
    with tempfile.TemporaryDirectory() as folder:
        command = [rankflow, "train", str(CONFIG), "--json", "--out", folder, "--threads=1"]
        command += [f"--workers={workers}", f"--ps={servers}", *(f"--set={s}" for s in settings)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankflow")
    parser.add_argument("--pairs", type=int, default=5)
    args = parser.parse_args()
    for name, layout in LAYOUTS.items():
        ratios, shares = [], []
        for pair in range(args.pairs):
            order = [True, False] if pair % 2 else [False, True]
            runs = {on: train(args.rankflow, *layout, [] if on else NO_LOGGING) for on in order}
            ratios.append(runs[True]["examples_per_s"] / runs[False]["examples_per_s"])
            shares.append(runs[True]["time"]["shares"]["logging"])
        print(
            f"{name}: {statistics.median(ratios):.3f} of the speed without logging "
            f"({min(ratios):.3f} to {max(ratios):.3f}); "
            f"logging's own share {statistics.median(shares):.2%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
