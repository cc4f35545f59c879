"""What surrounds training on GPUs: the timeline, the doctor, and the other commands."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from graphdef import constant, dtype, graph, node, placeholder
from harness import GPU, rankflow
from training import RUN, assert_one_message, summary, train, write_mlp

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


def predictions(*flags):
    rankflow("predict", RUN, "--data=validation.h5", "--output=out.npy", *flags)
    return np.load("out.npy")


def test_a_model_from_a_gpu_at_low_precision_serves_anywhere():
    write_mlp(features=64, units=64)
    low = "--precision=bfloat16"
    assert "; bfloat16 on 1 x " in train(f"{ON_GPU} {low} train.epochs=1").stderr
    ran = summary()
    assert (ran["device"], ran["precision"]) == (GPU, "bfloat16")

    def loss(*flags):
        return json.loads(rankflow("eval", RUN, "--json", *flags).stdout)["metrics"]["loss"]

    assert loss(f"--device={GPU}", low) == pytest.approx(ran["metrics"]["val_loss"], rel=1e-6)
    assert loss() == pytest.approx(ran["metrics"]["val_loss"], rel=0.02)
    on_cpu = predictions()
    np.testing.assert_allclose(predictions(f"--device={GPU}"), on_cpu, atol=1e-4)
    assert 1e-4 < np.abs(predictions(f"--device={GPU}", low) - on_cpu).max() < 0.1
    np.testing.assert_allclose(predictions(f"--device={GPU}", low), predictions(low), atol=5e-3)
    rankflow("export", RUN, "--output=model.onnx")

    said = train("train.epochs=2", env={"RANKFLOW_SIM": "gpus=1"}).stderr
    assert f"is from {GPU} in bfloat16; training goes on with cpu in float32" in said
    assert said.count("has a GPU that --device sim would use") == 1
    assert (summary()["device"], summary()["precision"]) == ("cpu", "float32")


def test_an_imported_graph_runs_on_the_gpus_that_it_names():
    types = {"Tparams": dtype("float32"), "Tindices": dtype("int32")}
    nodes = [
        constant("table", np.float32([[1, 2], [3, 4]])),
        placeholder("ids", "int32", -1),
        node("rows", "Gather", "table", "ids", device="/job:worker/task:1/gpu:0", **types),
        node("y", "Mul", "rows", "rows", device="/gpu:15"),
    ]
    Path("graph.pb").write_bytes(graph(*nodes))

    def run(ids, flags, status=0):
        np.save("ids.npy", np.int32(ids))
        words = f"run graph.pb {ON_GPU} --workers 2 --feed ids=ids.npy --fetch y {flags}".split()
        return rankflow(*words, status=status)

    assert_one_message(run([1], "", status=2), "GPU:15")
    result = run([1], "--soft-placement --log-placement --json")
    assert json.loads(result.stdout)["y"]["values"] == [9, 16]
    assert "/job:worker/task:1/device:GPU:0" in result.stderr
    failed = run([0, 7], "--soft-placement", status=1).stderr.splitlines()[-1]
    assert all(part in failed for part in ("worker 1", '"rows"', " 7"))
