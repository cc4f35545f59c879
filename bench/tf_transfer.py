"""Time one float32 tensor crossing a send/recv edge between two gRPC tasks.

For each size it gives the median step with the edge between the tasks (cross_us), and with both
ends on the client's task (same_local_us) or on the other (same_remote_us). cross_us less
same_remote_us is the reading most favourable to TensorFlow. About half the runs end early inside
TensorFlow ("The same RunGraph request was received twice"), and must be repeated.
"""

from __future__ import annotations

import argparse
import json
import signal
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import harness

SIZES = [4, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]
LOCAL, REMOTE = "/job:worker/task:0", "/job:worker/task:1"
PLACEMENTS = {
    "cross": (REMOTE, LOCAL),
    "same_local": (LOCAL, LOCAL),
    "same_remote": (REMOTE, REMOTE),
}


def time_step(step: Callable[[], object], seconds: float) -> tuple[float, float]:
    """Return the median microseconds and the mean loopback bytes per step."""
    for _ in range(harness.WARMUP_STEPS):
        step()
    samples: list[float] = []
    bytes_before = harness.loopback_bytes()
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(samples) < 5:
        step()
        samples.append(time.perf_counter() - start)
    return 1e6 * median(samples), (harness.loopback_bytes() - bytes_before) / len(samples)


def run_task(args: argparse.Namespace) -> None:
    # Imported here so that the launcher stays small and quick.
    import tensorflow.compat.v1 as tf
    import tf_models

    tf.disable_eager_execution()
    config = tf.ConfigProto(
        intra_op_parallelism_threads=args.threads,
        inter_op_parallelism_threads=args.threads,
    )
    # Nothing uses the received tensor, so the optimizers would prune the edge.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    cluster = {"worker": args.addresses.split(",")}
    server = tf.distribute.Server(cluster, "worker", args.rank, config=config)
    if args.rank:
        server.join()

    rows, first_step_at = [], None
    for size in SIZES:
        row: dict[str, float] = {"bytes": size}
        for name, (source, sink) in PLACEMENTS.items():
            with tf.Graph().as_default():
                with tf.device(source):
                    variable = tf.Variable(tf.random_uniform([size // 4]))
                    tensor = variable.read_value()
                with tf.device(sink):
                    received = tf.identity(tensor)
                with tf.Session(server.target, config=config) as session:
                    session.run(variable.initializer)
                    step = tf_models.make_callable(session, [], [], [received.op])
                    step()
                    first_step_at = first_step_at or time.monotonic()
                    micros, wire = time_step(step, args.seconds)
                    del step  # release the callable while its session is open
            row[f"{name}_us"] = round(micros, 1)
            if name == "cross":
                if wire < size:
                    raise RuntimeError(f"only {wire:.0f} of {size} bytes were sent")
                row["wire_bytes"] = round(wire)
                row["cross_mb_per_s"] = round(size / micros, 3)
        rows.append(row)
    result = {"version": tf.__version__, "first_step_at": first_step_at, "sizes": rows}
    harness.publish(args.scratch, 0, result)
    signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seconds", type=float, default=1, help="per size and placement")
    add("--threads", type=int, default=1, help="per task")
    add("--scratch", type=Path, help=argparse.SUPPRESS)
    add("--rank", type=int, help=argparse.SUPPRESS)
    add("--addresses", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.scratch:
        return run_task(args)

    harness.loopback_only()
    addresses = f"--addresses={','.join(harness.free_addresses(2))}"
    seconds = args.seconds * len(SIZES) * len(PLACEMENTS)
    with harness.scratch_folder() as scratch:
        commands = [
            harness.child_command(scratch, addresses, f"--rank={rank}") for rank in range(2)
        ]
        launched_at = time.monotonic()
        (result,), rss = harness.run_children(commands, scratch, 1, seconds)
    summary = {
        "peer": "tensorflow",
        "version": result["version"],
        "workload": "transfer",
        "mode": "grpc",
        "threads": args.threads,
        "startup_s": round(result["first_step_at"] - launched_at, 2),
        "peak_rss_mb": round(rss),
        "sizes": result["sizes"],
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
