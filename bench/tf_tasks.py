"""Runs a script that reads TF_CONFIG on TensorFlow's own gRPC servers, one process for each task.

It takes the flags of `python -m rankflow.tensorflow`, and likewise shows only worker 0's stdout.
The other workers start when that one has said "is ready" on stderr. Were they sooner, TensorFlow
would have them sleep for 30 s."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from typing import Any

import harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--ps", type=int, required=True)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    harness.loopback_only()
    addresses = harness.free_addresses(args.ps + args.workers)
    cluster = {"ps": addresses[: args.ps], "worker": addresses[args.ps :]}
    tasks: list[subprocess.Popen[str]] = []

    def start(job: str, index: int, **streams: Any) -> subprocess.Popen[str]:
        config = json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})
        task = subprocess.Popen(
            [sys.executable, *args.command],
            env={**harness.CHILD_ENVIRONMENT, **os.environ, "TF_CONFIG": config},
            text=True,
            preexec_fn=harness.die_with_parent,
            **streams,
        )
        tasks.append(task)
        return task

    try:
        for index in range(args.ps):
            start("ps", index, stdout=subprocess.DEVNULL)
        chief = start("worker", 0, stderr=subprocess.PIPE)
        assert chief.stderr
        for line in chief.stderr:
            sys.stderr.write(line)
            if "is ready" in line:
                for index in range(1, args.workers):
                    start("worker", index, stdout=subprocess.DEVNULL)
                shutil.copyfileobj(chief.stderr, sys.stderr)
        sys.exit(chief.wait())
    finally:  # servers never end by themselves, and a worker may be waiting for a token
        for task in tasks:
            task.kill()
            task.wait()


if __name__ == "__main__":
    main()
