"""Sets `rankflow bench` beside the OSU micro-benchmarks on this host: `make bench WHAT=osu`.

They are looked for below OSU_DIR, or else on PATH, and must be built with rankflow's MPI.
The two take turns, and each figure is the median of the rounds.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import harness

SIZES = [8, 64 << 10, 1 << 20]
CARRIERS = ("mpi", "bare MPI")


class Figure(NamedTuple):
    title: str
    kind: str  # of `rankflow bench`
    key: str  # in its rows
    scale: float  # from that to OSU's unit
    program: str
    column: int = 1  # of OSU's table, whose column 0 is the size


FIGURES = [
    Figure("latency, us", "p2p", "latency_us", 1, "osu_latency"),
    Figure("one way, MB/s", "p2p", "bytes_per_s", 1e-6, "osu_bw"),
    Figure("both ways, MB/s", "p2p", "both_ways_bytes_per_s", 1e-6, "osu_bibw"),
    Figure("messages a second", "p2p", "messages_per_s", 1, "osu_mbw_mr", 2),
    Figure("all-reduce, us", "allreduce", "mean_us", 1, "osu_allreduce"),
]


def output_of(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def find(program: str) -> str | None:
    if not (folder := os.environ.get("OSU_DIR")):
        return shutil.which(program)
    found = sorted(path for path in Path(folder).rglob(program) if path.is_file())
    if not found:
        sys.exit(f"there is no {program} below OSU_DIR, {folder}")
    return str(found[0])


def theirs(program: str, column: int, size: int) -> float:
    table = output_of("mpirun", "-n", "2", program, "-m", f"{size}:{size}")
    if not (row := re.search(rf"^{size}\s.*", table, re.MULTILINE)):
        sys.exit(f"{program} gave no row for {size} bytes:\n{table}")
    return float(row[0].split()[column])


def ours(command: str, kind: str, seconds: float) -> dict[tuple[str, int], dict[str, float]]:
    """The rows, by carrier and size. The same mpirun starts both sides, with the same bindings."""
    flags = ["--transport=mpi", f"--duration={seconds}", *(f"--size={size}" for size in SIZES)]
    report = json.loads(output_of("mpirun", "-n", "2", command, "bench", kind, "--json", *flags))
    return {(row["transport"], row["size"]): row for row in report["results"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the rankflow to measure")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--duration", type=float, default=0.1, help="of one of our measurements")
    options = parser.parse_args()
    harness.loopback_only()
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    programs = {figure.program: find(figure.program) for figure in FIGURES}

    samples: dict[tuple[Figure, int], list[list[float]]] = {}
    for _ in range(options.rounds):
        kinds = dict.fromkeys(figure.kind for figure in FIGURES)
        rows = {kind: ours(options.command, kind, options.duration) for kind in kinds}
        for figure in FIGURES:
            for size in SIZES:
                sample = [rows[figure.kind][c, size][figure.key] * figure.scale for c in CARRIERS]
                if program := programs[figure.program]:
                    sample.append(theirs(program, figure.column, size))
                samples.setdefault((figure, size), []).append(sample)

    print(f"{'':18}{'bytes':>8}", *(f"{name:>12}" for name in (*CARRIERS, "OSU", "mpi / OSU")))
    for (figure, size), rounds in samples.items():
        values = [median(side) for side in zip(*rounds, strict=True)]
        cells = [f"{value:.2f}" for value in values]
        cells += [f"{values[0] / values[2]:.2f}"] if programs[figure.program] else ["not run"]
        print(f"{figure.title:18}{size:8}", *(f"{cell:>12}" for cell in cells))
    if missing := [name for name, path in programs.items() if not path]:
        print(f"Not on PATH: {', '.join(missing)}. Build them with this MPI, and set OSU_DIR.")


if __name__ == "__main__":
    main()
