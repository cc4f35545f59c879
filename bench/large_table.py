"""Memory and time to read 2 and 20 million rows of clicks.

A row has 13 numbers, 26 names and a list, and a tenth is held out for `auc`. Memory is the peak of
all the job's anonymous pages together. The files go to $TMPDIR, and take 600 bytes a row.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BLOCK = 20_000  # distinct rows
MODEL = [
    {"layer": "embedding", "name": "a", "input": "names", "output_dim": 4, "combiner": "sum"},
    {"layer": "embedding", "name": "b", "input": "tags", "output_dim": 4, "combiner": "mean"},
    {"layer": "concat", "input": ["a", "b", "numbers"]},
    {"layer": "dense", "units": 1},
]


def write_config(path: Path, numbers: list[str], names: list[str]) -> None:
    config = {
        "data": {"train": "clicks.csv", "validation": 0.1},
        "inputs": {
            "numbers": {"columns": numbers, "fill": 0},
            "names": {"columns": names, "type": "category", "separate": True},
            "tags": {"type": "category", "split": "|"},
        },
        "model": MODEL,
        "loss": {"type": "sigmoid_cross_entropy", "target": "y"},
        "metrics": ["auc"],
        "optimizer": "adagrad",
        "train": {"batch_size": 1024, "steps": 10},
    }
    path.write_text(json.dumps(config))


def name() -> str:
    return f"{int(random.paretovariate(0.6)) * 2654435761 % 2**32:08x}"


def row(numbers: list[str], names: list[str]) -> str:
    counts = [str(random.randrange(300)) if random.random() < 0.8 else "" for _ in numbers]
    tags = "|".join(name() for _ in range(random.randrange(6)))
    return ",".join([str(random.randrange(2)), *counts, *(name() for _ in names), tags]) + "\n"


def write_table(path: Path, rows: int, numbers: list[str], names: list[str]) -> None:
    random.seed(0)
    block = "".join(row(numbers, names) for _ in range(BLOCK))
    with path.open("w") as file:
        file.write(",".join(["y", *numbers, *names, "tags"]) + "\n")
        file.writelines([block] * (rows // BLOCK))


def anonymous_kib(pid: int) -> int:
    """Of a process and all below it."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = [int(line.split()[1]) for line in status.splitlines() if line.startswith("RssAnon:")]
    return sum(own) + sum(anonymous_kib(int(child)) for child in children)


def measure(rankflow: Path, folder: Path, rows: int, workers: int) -> None:
    command = [str(rankflow), "train", "job.yaml", "--workers", str(workers)]
    command += ["--out", f"runs/{rows}-{workers}"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        peak = 0
        while process.poll() is None:
            peak = max(peak, anonymous_kib(process.pid))
            time.sleep(0.02)
    lines = (folder / "log").read_text().splitlines()
    if process.returncode:
        sys.exit("\n".join(lines))
    reads = "; ".join(line for line in lines if line.startswith("read "))
    print(f"{rows:,} rows, {workers} workers: {peak / 1024:.0f} MiB; {reads}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankflow", nargs="?", type=Path, default="build/bin/rankflow")
    parser.add_argument("rows", nargs="*", type=int, default=[2_000_000, 20_000_000])
    parser.add_argument("--narrow", action="store_true", help="only 2 numbers and 2 names")
    options = parser.parse_args()
    numbers = [f"I{i + 1}" for i in range(2 if options.narrow else 13)]
    names = [f"C{i + 1}" for i in range(2 if options.narrow else 26)]
    with tempfile.TemporaryDirectory() as text:
        folder = Path(text)
        write_config(folder / "job.yaml", numbers, names)
        for rows in options.rows:
            write_table(folder / "clicks.csv", rows, numbers, names)
            for workers in 1, 4:
                measure(options.rankflow.resolve(), folder, rows, workers)


if __name__ == "__main__":
    main()
