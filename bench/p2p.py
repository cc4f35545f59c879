"""Compares our channels over MPI with bare MPI on this host: `make bench WHAT=p2p`.

Each run of `rankflow bench p2p` measures both, and gives one ratio. The median of those is judged.
"""

import argparse
import json
import subprocess
import sys
from statistics import median

SIZES = [2, 1024, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 64 << 20]
LARGE = 64 << 10  # from here up, ours must be within TOLERANCE; below, within SLACK_US
TOLERANCE = 0.10
SLACK_US = 2.0

Row = dict[str, float]


def measure(command: str, seconds: float) -> dict[int, tuple[Row, Row]]:
    """Ours and the baseline, by size."""
    flags = ["--transport=mpi", f"--duration={seconds}", *(f"--size={size}" for size in SIZES)]
    result = subprocess.run(
        [command, "bench", "p2p", "--json", *flags], capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(result.stderr)
    rows = {(r["transport"], r["size"]): r for r in json.loads(result.stdout)["results"]}
    return {size: (rows["mpi", size], rows["bare MPI", size]) for size in SIZES}


def report(size: int, pairs: list[tuple[Row, Row]]) -> bool:
    """Print a row of the table, and return whether it meets the target."""
    cells, ratios = [], []
    for key, scale in ("latency_us", 1.0), ("bytes_per_s", 8e-9), ("both_ways_bytes_per_s", 8e-9):
        ours, bare = (median(pair[side][key] for pair in pairs) * scale for side in (0, 1))
        ratios.append(median(a[key] / b[key] for a, b in pairs))
        cells.append(f"{ours:8.4g} {bare:8.4g} {ratios[-1]:6.2f}")
    if size >= LARGE:
        met = ratios[0] <= 1 + TOLERANCE and min(ratios[1:]) >= 1 - TOLERANCE
    else:
        met = median(a["latency_us"] - b["latency_us"] for a, b in pairs) <= SLACK_US
    print(f"{size:9}", *cells, "met" if met else "MISSED", sep="  ")
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the rankflow to measure")
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--duration", type=float, default=0.05, help="of one measurement")
    options = parser.parse_args()
    runs = [measure(options.command, options.duration) for _ in range(options.runs)]
    print(" " * 9, *(f"{title:>24}" for title in ("us", "Gb/s one way", "both ways")), sep="  ")
    print("    bytes", *["    ours     bare  ratio"] * 3, sep="  ")
    verdicts = [report(size, [run[size] for run in runs]) for size in SIZES]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
