"""Training on shaped links: each step against what the model allows, and against `rankflow plan`.

Every rank gets a network namespace and one core. docs/slow-networks.md derives the bound.
Any further flags go to `rankflow train`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from workloads import DEFAULT_DATA, WORKLOADS, fashion_mnist

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests/support/python"))
import hosts as namespaces  # noqa: E402

EXAMPLES = 4096  # a multiple of every batch
DEADLINE = 60
CORES = sorted(os.sched_getaffinity(0))
CASES = [
    *(f"mlp,{layout},{gbps}" for gbps in (1, 10) for layout in ("1+1", "2")),
    "mlp,2+1,1",
    *(f"mlp:1024,{layout},10" for layout in ("1+1", "2")),
    *(f"cnn,{layout},{gbps}" for gbps in (1, 10) for layout in ("1+1", "2")),
    *(f"wide,{layout},{gbps}" for gbps in (1, 10) for layout in ("1+1", "2")),
    "wide,1+1,1,bfloat16",
]


@dataclass(frozen=True)
class Case:
    workload: str
    batch: int  # per worker
    workers: int
    servers: int  # 0 when they are colocated
    gbps: float
    wire: str

    @classmethod
    def parse(cls, text: str) -> Case:
        model, layout, gbps, wire = f"{text},float32".split(",")[:4]
        workload, _, given = model.partition(":")
        batch = int(given or WORKLOADS[workload].batch)
        workers, _, servers = layout.partition("+")
        return cls(workload, batch, int(workers), int(servers or 0), float(gbps), wire)

    def flags(self) -> list[str]:
        return [
            f"--workers={self.workers}",
            f"--ps={self.servers or 'colocated'}",
            f"--wire-dtype={self.wire}",
            f"--set=train.batch_size={self.workers * self.batch}",
            "--threads=1",
        ]

    @property
    def burst(self) -> int:
        """What the shaper lets through at once: a whole offloaded segment, or 0.2 ms' worth."""
        return max(80_000, int(self.gbps * 25_000))


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=DEADLINE, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


@cache
def job_file(rankflow: Path, workload: str) -> str:
    """The workload of `make bench`, on few enough examples to start quickly."""
    if not Path("data.npz").exists():
        pixels, labels = fashion_mnist(DEFAULT_DATA, "t10k", slice(EXAMPLES))
        images = (255 * pixels).round().astype(np.uint8).reshape(-1, 28, 28)
        np.savez("data.npz", image=images, label=labels)
    ours = (sys.executable, HERE / "ours.py", rankflow, "--workload", workload, "--config")
    config = json.loads(output_of(*ours)) | {"data": {"train": "data.npz"}}
    Path(f"{workload}.yaml").write_text(json.dumps(config))
    return f"{workload}.yaml"


def lines_of(job: subprocess.Popen[bytes], folder: str) -> Iterator[dict[str, Any]]:
    path, done, deadline = Path(folder, "metrics.jsonl"), 0, time.monotonic() + DEADLINE
    while job.poll() is None and time.monotonic() < deadline:
        whole = path.read_text().split("\n")[done:-1] if path.exists() else []
        done += len(whole)
        yield from map(json.loads, whole)
        time.sleep(0.1)
    sys.exit(f"training failed or hangs:\n{Path('log').read_text()}")


# ---- What the model allows ----


@dataclass(frozen=True)
class Layer:
    elements: int
    factors: float  # for each example, those of a dense layer's input and output; or infinity
    onwards: float  # seconds of compute from its forward pass to the end of its backward pass
    server_multiplies: bool  # its gradient, so that the worker sends only the factors


@cache
def worker_kernels(rankflow: Path, job: tuple[str, ...], *flags: str) -> dict[str, float]:
    """The seconds of each, in the order in which worker 0 runs them."""
    traced = ("--set=train.steps=12", "--trace=trace.json", "--trace-steps=4-10")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        output_of(rankflow, "train", *job, f"--out={folder}", *traced, *flags)
    durations: dict[str, list[float]] = {}
    for event in json.loads(Path("trace.json").read_text())["traceEvents"]:
        if event.get("cat") == "op" and event["pid"] == 1:
            durations.setdefault(event["name"], []).append(event["dur"] / 1e6)
    return {name: median(each) for name, each in durations.items()}


def profile(rankflow: Path, case: Case) -> tuple[list[Layer], float]:
    """The layers that have variables, and a step's compute, from kernels' times over shm.

    What a dedicated server takes over when it is reached by TCP does not count."""
    pair = Case(case.workload, case.batch, 1, 1, 0, "float32")
    job = (job_file(rankflow, case.workload), *pair.flags())
    elements: dict[str, int] = {}
    factors: dict[str, float] = {}
    for variable in json.loads(output_of(rankflow, "plan", *job, "--json"))["variables"]:
        name = variable["name"].split("/")[0]
        elements[name] = elements.get(name, 0) + math.prod(variable["shape"])
        if len(variable["shape"]) == 2:
            factors[name] = sum(variable["shape"])

    seconds = kept = worker_kernels(rankflow, job, "--transport=shm")
    if case.servers:
        kept = worker_kernels(rankflow, job, "--transport=mpi", f"--wire-dtype={case.wire}")
    names = [name for name in seconds if name in kept]

    def layer(name: str) -> Layer:
        own = [kernel for kernel in seconds if name in kernel.split("/")[:2]]
        places = [names.index(kernel) for kernel in own if kernel in kept]
        onwards = sum(seconds[kernel] for kernel in names[places[0] : places[-1] + 1])
        return Layer(elements[name], factors.get(name, math.inf), onwards, len(places) < len(own))

    return [layer(name) for name in elements], sum(seconds[name] for name in names)


def worker_bytes(case: Case, layers: list[Layer]) -> float:
    """What these layers need of a worker's link, in its busier direction.

    A colocated rank sends the others their part of its gradient, or that gradient's two factors if
    they are smaller, and its own part of the new values."""
    size = 2 if case.wire == "bfloat16" else 4
    if case.servers:
        return size * sum(layer.elements for layer in layers)
    parts = [(size * layer.elements / case.workers, layer.factors) for layer in layers]
    return (case.workers - 1) * sum(part + min(part, 4 * case.batch * n) for part, n in parts)


def tcp_bytes(case: Case, layers: list[Layer]) -> float:
    """The mean of what a worker sends and what it receives."""
    spared = (
        each.elements - case.batch * each.factors for each in layers if each.server_multiplies
    )
    return worker_bytes(case, layers) - 4 * sum(spared) / 2


def link_seconds(case: Case, layers: list[Layer], bytes_per_s: float) -> float:
    """How long the busiest link needs for these layers' gradients and new values."""
    copies = max(1, case.workers / case.servers) if case.servers else 1
    return max(copies * worker_bytes(case, layers) - case.burst, 0) / bytes_per_s


def bound(case: Case, layers: list[Layer], compute: float, bytes_per_s: float) -> float:
    """While a layer and all after it compute, the layers up to it can have nothing on the wire."""
    cycles = (
        link_seconds(case, layers[: last + 1], bytes_per_s) + layer.onwards
        for last, layer in enumerate(layers)
    )
    return max(compute, *cycles)


# ---- Shaped hosts ----


@contextlib.contextmanager
def shaped_hosts(case: Case) -> Iterator[Any]:
    """Both directions of each host's link are shaped, with queues that drop nothing."""
    shaper = f"root tbf rate {case.gbps * 1000:.0f}mbit burst {case.burst} limit 32m"
    with namespaces.Hosts(case.workers + case.servers) as hosts:
        at_bridge = (*namespaces.enter(hosts.bridge), "--net", "env", f"PATH={hosts.env['PATH']}")
        for host, name in enumerate(hosts.names):
            hosts.run(host, *f"tc qdisc add dev eth0 {shaper}".split())
            output_of(*at_bridge, *f"tc qdisc add dev {name} {shaper}".split())
        yield hosts


def probe_link(hosts: Any) -> dict[str, float]:
    probe, address = (sys.executable, HERE / "link_probe.py"), f"{namespaces.SUBNET}.2"
    command = [str(word) for word in (*hosts.on(1), *probe, "listen", address)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as listener:
        assert listener.stdout
        link: dict[str, float] = json.loads(
            output_of(*hosts.on(0), *probe, address, listener.stdout.readline().strip())
        )
        link["cpu_s"] += float(listener.stdout.readline())
    return link


def step_seconds(hosts: Any, case: Case, train: list[str], every: int, seconds: float) -> float:
    """The median over logged intervals, without the first. Leaving `hosts` ends the job."""
    folder = tempfile.mkdtemp(dir=".")
    cores = " ".join(str(CORES[rank % len(CORES)]) for rank in range(len(hosts.names)))
    pin = f'exec taskset -c $(set -- {cores}; shift $OMPI_COMM_WORLD_RANK; echo $1) "$@"'
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--hostfile", hosts.hostfile]
    mpirun += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "sh", "-c", pin, "sh"]
    command = [*hosts.on(0), *mpirun, *train, *case.flags(), f"--out={folder}"]
    command.append(f"--set=train.log_every={every}")
    with Path("log").open("wb") as log:
        job = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | hosts.env | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    times: list[float] = []
    for line in lines_of(job, folder):
        if line["step"] > every and line["step"] % every == 0:
            times.append(case.workers * case.batch / line["examples_per_s"])
        if len(times) > 1 and every * sum(times) >= seconds:
            break
    return median(times)


def predicted_seconds(rankflow: Path, case: Case, link: dict[str, float]) -> float:
    network = (f"--gbps={link['bytes_per_s'] * 8e-9}", f"--latency-us={link['latency'] * 1e6}")
    job = job_file(rankflow, case.workload)
    plan = json.loads(output_of(rankflow, "plan", job, *case.flags(), *network, "--json"))
    return float(plan["prediction"]["scaling"][-1]["step_s"])


def measure(
    args: argparse.Namespace, case: Case, further: list[str], links: dict[float, dict[str, float]]
) -> dict[str, float]:
    """One round's figures, in seconds or as ratios. The first case at each rate probes the link."""
    layers, compute = profile(args.rankflow, case)
    with shaped_hosts(case) as hosts:
        link = links[case.gbps] = links.get(case.gbps) or probe_link(hosts)
        least = bound(case, layers, compute, link["bytes_per_s"])
        train = [str(args.rankflow), "train", job_file(args.rankflow, case.workload), *further]
        step = step_seconds(hosts, case, train, math.ceil(0.1 / least), args.seconds)
    predicted = predicted_seconds(args.rankflow, case, link)
    return {
        "compute": compute,
        "link": link_seconds(case, layers, link["bytes_per_s"]),
        "tcp": tcp_bytes(case, layers) * link["cpu_s"] / link["bytes"],
        "bound": least,
        "step": step,
        "ratio": step / least,
        "error": predicted / step - 1,
    }


def print_row(case: Case, rounds: list[dict[str, float]]) -> None:
    middle = {key: median(each[key] for each in rounds) for key in rounds[0]}
    ratios, errors = ([each[key] for each in rounds] for key in ("ratio", "error"))
    cells = [
        f"`{case.workload}`, {case.batch}" + ("" if case.wire == "float32" else f", {case.wire}"),
        f"{case.workers} + {case.servers}" if case.servers else f"{case.workers} colocated",
        f"{case.gbps:g}",
        *(f"{1000 * middle[key]:.1f}" for key in ("compute", "link", "tcp", "bound", "step")),
        f"{middle['ratio']:.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{middle['error']:+.0%} ({min(errors):+.0%} to {max(errors):+.0%})",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(args: argparse.Namespace, further: list[str]) -> None:
    """Each round times a model's kernels afresh, just before its cases, as machines drift."""
    print("| Model, batch | Ranks | Gb/s | Compute | Link | TCP | Bound | Step", end="")
    print(" | Step / bound | Error of the prediction |\n" + "|---" * 10 + "|")
    links: dict[float, dict[str, float]] = {}
    for _, group in groupby(map(Case.parse, args.cases), lambda case: (case.workload, case.batch)):
        results: dict[Case, list[dict[str, float]]] = {case: [] for case in group}
        for _ in range(args.rounds):
            worker_kernels.cache_clear()
            for case, rounds in results.items():
                rounds.append(measure(args, case, further, links))
        for case, rounds in results.items():
            print_row(case, rounds)
    print("\nTimes are in ms.")
    for gbps, link in links.items():
        rate, latency = link["bytes_per_s"] * 8e-9, link["latency"] * 1e6
        print(f"Plain TCP on the {gbps:g} Gb/s link: {rate:.2f} Gb/s, {latency:.0f} us one way.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("rankflow", type=lambda text: Path(text).resolve())
    add("--cases", nargs="+", default=CASES, help="MODEL[:BATCH],WORKERS[+SERVERS],GBPS[,bfloat16]")
    add("--rounds", type=int, default=3)
    add("--seconds", type=float, default=1, help="length of each timed part")
    args, further = parser.parse_known_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="links-") as scratch:
        os.chdir(scratch)
        compare(args, further)


if __name__ == "__main__":
    main()
