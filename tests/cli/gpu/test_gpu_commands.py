"""What surrounds training on GPUs: the timeline, the doctor, and the other commands."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
from harness import GPU
from training import train, write_mlp

pytestmark = pytest.mark.gpu
ON_GPU = f"--device {GPU}"


def test_the_timeline_has_a_lane_for_each_stream():
    write_mlp()
    train(f"{ON_GPU} --workers 2 --trace trace.json --trace-steps 3-6 train.epochs=1")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    lanes = defaultdict(list)
    for event in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
        lanes[event["pid"], names[event["tid"]]].append(event)

    for pid in (1, 2):
        kernels, up, down = (lanes[pid, f"GPU 0, {s}"] for s in ("compute", "upload", "download"))
        assert {e["args"]["op"] for e in up} <= {"RfUpload", "RfImport"}
        assert {e["args"]["op"] for e in down} == {"RfDownload"}
        for lane in (kernels, up, down):
            assert all(a["ts"] + a["dur"] <= b["ts"] + 2 for a, b in pairwise(lane))
        steps = [e for e in lanes[pid, "training"] if e["name"].startswith("step ")]
        layers = [e for e in kernels if e["name"] == "fc/Relu"]
        assert len(steps) == 4
        for step, layer in zip(steps, layers, strict=True):
            assert step["ts"] < layer["ts"] < step["ts"] + step["dur"]
