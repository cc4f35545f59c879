"""How long training pauses for a checkpoint, against a copy of as many bytes in memory.

Usage: save_pause.py RANKFLOW [FLAGS]...
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WIDTH, BATCH, EVERY, SAVES = 4096, 8, 40, 6
BYTES = 3 * 4 * WIDTH * WIDTH  # a float32 kernel and Adam's two slots


def write_job(folder: Path) -> None:
    examples = np.random.default_rng(1).normal(size=(BATCH * EVERY, WIDTH)).astype("f4")
    np.savez(folder / "data.npz", x=examples, y=examples)
    config = {
        "data": {"train": "data.npz"},
        "model": [{"layer": "dense", "input": "x", "units": WIDTH}],
        "loss": {"type": "mean_squared_error", "target": "y"},
        "optimizer": "adam",
        "train": {"batch_size": BATCH, "steps": EVERY * (SAVES + 1), "log_every": 1},
        "checkpoint": {"every_steps": EVERY, "keep": 1},
        "cluster": {"threads": 1},
    }
    (folder / "job.yaml").write_text(json.dumps(config))


def train(command: list[str], checkpoints: Path) -> list[float]:
    """Return the seconds for which each draft existed."""
    lives: dict[Path, list[float]] = {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            for draft in checkpoints.glob(".*.partial"):
                lives.setdefault(draft, []).append(time.monotonic())
            time.sleep(0.01)
    if job.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return [times[-1] - times[0] for times in lives.values()]


def copy_seconds() -> float:
    source, target = np.ones(BYTES, "u1"), np.ones(BYTES, "u1")
    times = []
    for _ in range(5):
        began = time.monotonic()
        np.copyto(target, source)
        times.append(time.monotonic() - began)
    return float(np.median(times))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(folder)
        command = [sys.argv[1], "train", f"{name}/job.yaml", "--out", f"{name}/run", *sys.argv[2:]]
        writing = train(command, folder / "run/checkpoints")
        lines = (folder / "run/metrics.jsonl").read_text().splitlines()
    steps = np.array([BATCH / json.loads(line)["examples_per_s"] for line in lines])
    usual = np.median(steps)
    pauses = steps[EVERY::EVERY] - usual  # a save counts toward the step after it
    print(f"{BYTES >> 20} MiB; milliseconds:")
    for label, seconds in [
        ("a step", usual),
        ("the first pause", pauses[0]),
        ("later pauses", np.median(pauses[1:])),
        ("a copy in memory", copy_seconds()),
        ("writing a checkpoint", np.median(writing)),
    ]:
        print(f"  {label:22}{1000 * seconds:8.0f}")


if __name__ == "__main__":
    main()
