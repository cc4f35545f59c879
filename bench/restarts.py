"""The demo's job with one rank killed each minute, under --restarts and under torchrun.

The useful share is the steps that a disturbed run gains, over those that a run with neither kills
nor saves gains in the same time. The time left after making up for the kills leaves out the cost of
saving, but does not move with the machine's speed. Both sides are watched alike, by their logs.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
from workloads import DEFAULT_DATA

BENCH = Path(__file__).resolve().parent
LOG_EVERY = 10
POLL_SECONDS = 0.02
PATIENCE = 60

# The command that trains in a folder, with restarts and saves or with neither.
Side = Callable[[Path, bool], list[str]]


def rankflow(program: str) -> Side:
    def command(folder: Path, restarts: bool) -> list[str]:
        settings = ["train.epochs=1000000", f"train.log_every={LOG_EVERY}", "logging.quiet=true"]
        settings += [
            "data.validation=null",
            "optimizer.schedule=null",
            f"data.train.image={DEFAULT_DATA}/train-images-idx3-ubyte.gz",
            f"data.train.label={DEFAULT_DATA}/train-labels-idx1-ubyte.gz",
        ]
        words = [program, "train", str(BENCH.parent / "configs/fashion-mlp.yaml"), "--threads=1"]
        words += ["--restarts=1000" if restarts else "--set=checkpoint.every_steps=0"]
        return [*words, f"--out={folder}", *(f"--set={setting}" for setting in settings)]

    return command


def torchrun(python: str) -> Side:
    def command(folder: Path, restarts: bool) -> list[str]:
        words = [python, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        words += ["--nproc-per-node=2", f"--max-restarts={1000 * restarts}"]
        words += [str(BENCH / "torch_restarts.py"), str(folder), str(LOG_EVERY)]
        return [*words, "2" if restarts else "inf"]  # the shortest of our intervals

    return command


class Run:
    def __init__(self, folder: Path, process: subprocess.Popen[bytes]) -> None:
        self.folder, self.process = folder, process

    def step(self) -> int:
        """That of the log's last whole line."""
        try:
            with (self.folder / "metrics.jsonl").open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - 1024))
                return int(json.loads(log.read().split(b"\n")[-2])["step"])
        except (FileNotFoundError, IndexError):
            return 0

    def pids(self) -> list[int]:
        return [rank["pid"] for rank in json.loads((self.folder / "ranks.json").read_text())]

    def wait_until(self, condition: Callable[[], bool]) -> float:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                output = self.folder.with_name("output").read_text()
                sys.exit(f"the job has ended or hangs:\n{output}")
            time.sleep(POLL_SECONDS)
        return time.monotonic()

    def await_step(self) -> float:
        """Until the log grows. A restart first cuts it back."""
        seen = [self.step()]

        def has_grown() -> bool:
            seen.append(self.step())
            return seen[-1] > seen[-2]

        return self.wait_until(has_grown)

    def kill_a_worker(self) -> tuple[float, float]:
        """The seconds until the next step, and until the step that the job had reached."""
        pids, step, killed_at = self.pids(), self.step(), time.monotonic()
        os.kill(pids[1], signal.SIGKILL)
        self.wait_until(lambda: self.pids() != pids)
        stepped_at = self.await_step()
        return stepped_at - killed_at, self.wait_until(lambda: self.step() >= step) - killed_at


@contextmanager
def running(side: Side, restarts: bool) -> Iterator[Run]:
    """From its first logged step."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "output").open("wb") as output:
        folder, env = Path(scratch, "run"), harness.CHILD_ENVIRONMENT | os.environ
        with subprocess.Popen(side(folder, restarts), stdout=output, stderr=output, env=env) as job:
            try:
                run = Run(folder, job)
                run.await_step()
                yield run
            finally:
                job.terminate()


def measure(name: str, side: Side, kills: int, period: float) -> None:
    with running(side, restarts=False) as run:
        time.sleep(1)
        began_at, first = time.monotonic(), run.step()
        time.sleep(period / 6)
        calm_rate = (run.step() - first) / (time.monotonic() - began_at)
    with running(side, restarts=True) as run:
        began_at, first, costs = time.monotonic(), run.step(), []
        for kill in range(kills):
            time.sleep(max(0, began_at + (kill + 0.5) * period - time.monotonic()))
            costs.append(run.kill_a_worker())
        time.sleep(max(0, began_at + kills * period - time.monotonic()))
        rate = (run.step() - first) / (time.monotonic() - began_at)
    to_step, to_regain = map(statistics.fmean, zip(*costs, strict=True))
    print(
        f"| {name} | {to_step:.1f} s | {to_regain:.1f} s | {1 - to_regain / period:.0%} "
        f"| {calm_rate:.0f} | {rate:.0f} | {rate / calm_rate:.0%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rankflow")
    parser.add_argument("--torch", metavar="PYTHON", help="one that has PyTorch")
    parser.add_argument("--kills", type=int, default=2)
    parser.add_argument("--period", type=float, default=60, help="seconds between kills")
    args = parser.parse_args()
    harness.loopback_only()
    print(
        "| Launcher | Kill to next step | Kill to the step it had reached | Time left "
        "| Steps/s, undisturbed | Steps/s, with kills | Useful share |\n" + "|---" * 7 + "|"
    )
    measure("`rankflow --restarts`", rankflow(args.rankflow), args.kills, args.period)
    if args.torch:
        measure("`torchrun --max-restarts`", torchrun(args.torch), args.kills, args.period)


if __name__ == "__main__":
    main()
