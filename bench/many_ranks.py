"""How start-up, sockets and memory grow with the number of ranks, for a tiny model over TCP.

Every four ranks get a host of network namespaces. Two ranks are servers and the rest are workers,
so a worker has the same peers in a job of any size. Further flags go to `rankflow train`.
"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/support/python"))
import hosts as namespaces
import training

RANKS_A_HOST = 4
SERVERS = 2
DEADLINE = 600
STOPPED = 75  # the status of a job that saved after a signal


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    sockets: int
    mebibytes: float  # that no other process shares


def usage(pid: int) -> Usage:
    process = Path(f"/proc/{pid}")
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    memory = (process / "smaps_rollup").read_text().splitlines()
    return Usage(
        (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"),
        namespaces.count_connections(pid),
        sum(int(line.split()[1]) for line in memory if line.startswith("Private_")) / 1024,
    )


def freeze_and_look(pids: list[int]) -> list[Usage]:
    """Many ranks on few cores would leave this program no time, and use more while it looks."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    usages = [usage(pid) for pid in pids]
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    return usages


def measure(rankflow: Path, ranks: int, further: list[str]) -> None:
    """Prints the seconds until the first step has ended, and what the ranks have used by then."""
    workers, folder = ranks - SERVERS, f"runs/{ranks}"
    flags = f"--workers {workers} --ps {SERVERS} --threads 1 --timeout {DEADLINE} --out {folder}"
    flags += f" train.batch_size={workers} train.epochs=1000000 train.log_every=1"
    with namespaces.Hosts(ranks // RANKS_A_HOST, RANKS_A_HOST) as hosts, open("log", "w") as log:
        command = ["nice", "-n", "19", *hosts.on(0), rankflow, *training.command(flags)]
        command += ["--hostfile", hosts.hostfile]
        began = time.monotonic()
        job = subprocess.Popen(
            [str(word) for word in command + further],
            env=os.environ | hosts.env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        while not training.logged_step(folder):
            if job.poll() is not None or time.monotonic() > began + DEADLINE:
                sys.exit(f"{ranks} ranks did not start:\n{Path('log').read_text()}")
            time.sleep(0.05)
        seconds = time.monotonic() - began
        usages = freeze_and_look(training.pids(folder))
        print_row(ranks, seconds, usages)
        job.send_signal(signal.SIGUSR1)
        if job.wait(DEADLINE) != STOPPED:
            sys.exit(f"{ranks} ranks did not stop in good order:\n{Path('log').read_text()}")


def print_row(ranks: int, seconds: float, usages: list[Usage]) -> None:
    groups = usages[1:-SERVERS], usages[:1], usages[-SERVERS:]
    cells = [
        f"{ranks}",
        f"{seconds:.1f}",
        f"{sum(each.cpu_seconds for each in usages) / ranks:.2f}",
        f"{max(each.sockets for each in groups[0])}",
        *(f"{median(each.sockets for each in group):.0f}" for group in groups),
        *(f"{median(each.mebibytes for each in group):.1f}" for group in groups),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("rankflow", type=lambda text: Path(text).resolve())
    parser.add_argument("--ranks", type=int, nargs="+", default=[16, 32, 64, 128])
    args, further = parser.parse_known_args()
    if any(ranks < RANKS_A_HOST or ranks % RANKS_A_HOST for ranks in args.ranks):
        parser.error(f"--ranks takes multiples of {RANKS_A_HOST}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the hosts are removed
    titles = ["Ranks", "Seconds to the first step", "CPU seconds a rank"]
    titles += ["Sockets: most of a worker", "median worker", "rank 0", "server"]
    titles += ["MiB: median worker", "rank 0", "server"]
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    with tempfile.TemporaryDirectory(prefix="many-ranks-") as scratch:
        os.chdir(scratch)
        training.write_mlp(examples=100 * max(args.ranks))
        for ranks in args.ranks:
            measure(args.rankflow, ranks, further)


if __name__ == "__main__":
    main()
