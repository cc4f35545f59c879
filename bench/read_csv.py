"""Time how fast `rankflow` reads tables of numbers: read_csv.py [RANKFLOW]."""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

COLUMNS = 20
FORMS: dict[str, Callable[[], str]] = {
    "17 digits": lambda: repr(random.gauss(0, 1)),
    "6 digits": lambda: f"{random.gauss(0, 1):.6g}",
    "0 to 255": lambda: str(random.randrange(256)),
}
CONFIG = {
    "data": {"train": "table.csv"},
    "inputs": {"x": {"columns": [f"c1..c{COLUMNS - 1}"]}},
    "model": [{"layer": "dense", "units": 1}],
    "loss": {"type": "mean_squared_error", "target": "c0"},
    "optimizer": "sgd",
    "train": {"shuffle": False},
}


def seconds_to_plan(rankflow: Path, folder: Path, text: str) -> float:
    """The best of three. `plan` reads all of the data, and starts no ranks."""
    header = ",".join(f"c{i}" for i in range(COLUMNS))
    (folder / "table.csv").write_text(f"{header}\n{text}")
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run([rankflow, "plan", folder / "job.yaml"], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    rankflow = Path(sys.argv[1] if len(sys.argv) > 1 else "build/bin/rankflow").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(CONFIG))
        for form, number in FORMS.items():
            rows = [",".join(number() for _ in range(COLUMNS)) + "\n" for _ in range(10_000)]
            block = "".join(rows)
            start_up = seconds_to_plan(rankflow, folder, rows[0])
            for scale in 1, 10:
                text = block * (scale * round(20e6 / len(block)))
                seconds = seconds_to_plan(rankflow, folder, text) - start_up
                megabytes = len(text) / 1e6
                print(
                    f"{form}: {megabytes:.0f} MB in {seconds:.3f} s, {megabytes / seconds:.0f} MB/s"
                )


if __name__ == "__main__":
    main()
