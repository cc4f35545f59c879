"""The time of inference beside ONNX Runtime's, on the same cores. It fails if the results differ.

Both take every core that this process may use, so `taskset` picks them. rankflow reads a Keras
model's SavedModel, and ONNX Runtime what tf2onnx made of that.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from inference_models import KERAS, LENGTH, PUBLISHED

CORES = len(os.sched_getaffinity(0))
LEAST_RUNS = 3
TOLERANCE = 1e-3  # of the largest result


def make_feeds(session: Any, batch: int) -> dict[str, Any]:
    random, feeds = np.random.default_rng(0), {}
    for given in session.get_inputs():
        shape = (batch, *(size if isinstance(size, int) else LENGTH for size in given.shape[1:]))
        dtype = given.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32")
        values: Any
        if given.name == "attention_mask":  # each text is shorter than the one before
            values = np.arange(LENGTH) < np.linspace(LENGTH, LENGTH // 2, batch)[:, None]
        elif given.name == "token_type_ids":
            values = np.zeros(shape)
        elif dtype == "float32":
            values = random.normal(size=shape)
        else:
            values = random.integers(1000, 20000, shape)
        feeds[given.name] = values.astype(dtype)
    return feeds


def time_theirs(session: Any, feeds: dict[str, Any], seconds: float) -> tuple[list[float], Any]:
    result = session.run(None, feeds)[0]
    times: list[tuple[float, float]] = []
    end = time.perf_counter() + seconds
    while len(times) < LEAST_RUNS or time.perf_counter() < end:
        wall, cpu = time.perf_counter(), time.process_time()
        session.run(None, feeds)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return list(np.min(times, axis=0)), result


def time_ours(
    program: str, model: Path, fetch: str, feeds: dict[str, Any], seconds: float
) -> tuple[list[float], Any]:
    with tempfile.TemporaryDirectory() as folder:
        command = [program, str(model), fetch, f"{folder}/result", str(seconds)]
        for name, values in feeds.items():
            np.save(f"{folder}/{name}.npy", values)
            command.append(f"{name}={folder}/{name}.npy")
        times = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()
        return list(map(float, times)), np.fromfile(f"{folder}/result", np.float32)


def compare(args: argparse.Namespace, name: str, batch: int) -> bool:
    path = args.folder / f"{name}.onnx"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    feeds, fetch = make_feeds(session, batch), session.get_outputs()[0].name
    theirs, want = time_theirs(session, feeds, args.seconds)
    del session  # and its spinning threads
    model = args.folder / name if name in KERAS else path
    ours, got = time_ours(args.program, model, fetch, feeds, args.seconds)
    error = float(np.abs(got - want.ravel()).max() / np.abs(want).max())
    mine, other = 1e3 * ours[args.cpu_time], 1e3 * theirs[args.cpu_time]
    row = f"| {name} | {batch} | {mine:.2f} | {other:.2f} | {mine / other:.2f} | {error:.0e} |"
    print(row, flush=True)
    return error <= TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="built from inference.c")
    parser.add_argument("folder", type=Path, help="keeps the models")
    parser.add_argument("--torch", required=True, help="a Python with timm and transformers")
    parser.add_argument("--tf2onnx", required=True, help="a Python with Keras and tf2onnx")
    parser.add_argument("--models", nargs="+", choices=PUBLISHED + KERAS, default=PUBLISHED + KERAS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--seconds", type=float, default=1.5, help="for each figure")
    parser.add_argument("--cpu-time", action="store_true", help="for one core of a busy machine")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in args.models if not (args.folder / f"{name}.onnx").exists()]
    writer = Path(__file__).with_name("inference_models.py")
    for python, family in ((args.torch, PUBLISHED), (args.tf2onnx, KERAS)):
        if names := [name for name in missing if name in family]:
            subprocess.run([python, writer, args.folder, *names], stdout=sys.stderr, check=True)

    print(
        f"The shortest run in ms, on {CORES} cores, with ONNX Runtime {onnxruntime.__version__}\n"
    )
    print("| Model | Batch | rankflow | ONNX Runtime | Ratio | Difference |")
    print("|---|---|---|---|---|---|")
    agreements = [compare(args, name, batch) for name in args.models for batch in args.batches]
    if not all(agreements):
        sys.exit("error: the results differ")


if __name__ == "__main__":
    main()
