"""What surrounds training on GPUs: the timeline, the doctor, and the other commands."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
from harness import GPU, rankflow
from training import train, write_mlp

pytestmark = pytest.mark.gpu
ON_GPU = f"--device {GPU}"
simulated = pytest.mark.skipif(GPU != "sim", reason="only simulated cards are there on request")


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


def diagnose(*flags, sim=""):
    result = rankflow("doctor", "--json", *flags, env={"RANKFLOW_SIM": sim}, status=None)
    report = json.loads(result.stdout)
    problems = {p["id"]: p["ranks"] for p in report["problems"] if "gpu" in p["id"]}
    return [machine["gpus"] for machine in report["machines"]], problems


@simulated
def test_the_doctor_says_which_cards_workers_take_and_what_is_wrong():
    ranks, problems = diagnose("--device=sim", "--workers=3", "--ps=1", sim="peers=0,memory=4096")
    assert [gpus["takes"] for gpus in ranks] == [0, 1, 0, None]
    assert [card["memory_bytes"] for card in ranks[0]["cards"]] == [4096, 4096]
    assert problems == {"gpu-shared": [0, 2], "gpu-peers": [0, 1, 2]}
    assert diagnose("--device=sim", sim="gpus=0")[1] == {"no-gpu": [0]}

    (cuda,), problems = diagnose()
    assert cuda["cards"] or cuda["failure"]
    assert problems == {}
    assert "peer access to 1" in rankflow("doctor", "--device=sim", status=None).stdout
