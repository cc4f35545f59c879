"""Time how fast `rankflow` reads tables of numbers: read_csv.py [RANKFLOW]."""

import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

COLUMNS = 20
TABLE_BYTES = 50e6
FORMS: dict[str, Callable[[], str]] = {
    "17 digits": lambda: repr(random.gauss(0, 1)),
    "6 digits": lambda: f"{random.gauss(0, 1):.6g}",
    "0 to 255": lambda: str(random.randrange(256)),
}
# A word in data.csv.missing sends every cell the general way, through strtod().
WAYS: dict[str, list[str]] = {"by default": [], "with strtod": ["--set", "data.csv.missing=[gap]"]}
CONFIG = {
    "data": {"train": "table.csv"},
    "inputs": {"x": {"columns": [f"c1..c{COLUMNS - 1}"]}},
    "model": [{"layer": "dense", "units": 1}],
    "loss": {"type": "mean_squared_error", "target": "c0"},
    "optimizer": "sgd",
    "train": {"shuffle": False},
}


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_plan(rankflow: Path, folder: Path, text: str, flags: list[str]) -> float:
    """The least CPU time of three. `plan` reads all of the data, and starts no ranks."""
    header = ",".join(f"c{i}" for i in range(COLUMNS))
    (folder / "table.csv").write_text(f"{header}\n{text}")
    command = [str(rankflow), "plan", str(folder / "job.yaml"), *flags]
    times = []
    for _ in range(3):
        start = cpu_seconds_of_children()
        subprocess.run(command, check=True, capture_output=True)
        times.append(cpu_seconds_of_children() - start)
    return min(times)


def main() -> None:
    rankflow = Path(sys.argv[1] if len(sys.argv) > 1 else "build/bin/rankflow").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(CONFIG))
        for form, number in FORMS.items():
            rows = [",".join(number() for _ in range(COLUMNS)) + "\n" for _ in range(10_000)]
            block = "".join(rows)
            start_up = seconds_to_plan(rankflow, folder, rows[0], [])
            text = block * round(TABLE_BYTES / len(block))
            for way, flags in WAYS.items():
                seconds = seconds_to_plan(rankflow, folder, text, flags) - start_up
                print(f"{form}, {way}: {len(text) / 1e6 / seconds:.0f} MB/s")


if __name__ == "__main__":
    main()
