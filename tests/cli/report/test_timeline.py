"""Where a run's time goes: the trace, and the closing report."""

import json
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import pytest
from harness import RANKFLOW, finish, run
from training import ENDLESS, command, pids, summary, train, write_mlp

TRACED = "--trace trace.json --trace-steps 11-14 checkpoint.every_steps=12"


class Trace:
    def __init__(self, path="trace.json"):
        whole = json.loads(Path(path).read_text())
        self.clock_error = whole["otherData"]["clock_error_us"]
        self.slices = [event for event in whole["traceEvents"] if event["ph"] == "X"]
        self.ranks = {
            event["pid"]: event["args"]["name"]
            for event in whole["traceEvents"]
            if event["name"] == "process_name"
        }
        self.arrows = defaultdict(dict)
        for event in whole["traceEvents"]:
            if event["ph"] in "sf":
                self.arrows[event["id"]][event["ph"]] = event

    def names(self, category, rank):
        own = (s for s in self.slices if self.ranks[s["pid"]].startswith(f"rank {rank} "))
        return [s["name"] for s in own if s["cat"] == category]

    def slice_under(self, end):
        (found,) = (s for s in self.slices if all(s[k] == end[k] for k in ("tid", "ts", "cat")))
        return found

    def check(self):
        """Slices nest, and every transfer has an arrow that does not go back in time."""
        open_until = defaultdict(list)
        for s in sorted(self.slices, key=lambda s: (s["ts"], -s["dur"])):
            stack = open_until[s["tid"]]
            begin, end = round(1000 * s["ts"]), round(1000 * (s["ts"] + s["dur"]))
            while stack and stack[-1] <= begin:
                stack.pop()
            assert begin >= 0
            assert not stack or end <= stack[-1], s
            stack.append(end)
        assert len(self.arrows) == sum("to_rank" in s["args"] for s in self.slices) > 0
        for arrow in self.arrows.values():
            send, recv = self.slice_under(arrow["s"]), self.slice_under(arrow["f"])
            assert send["name"].split("@send")[0] == recv["name"].split("@recv")[0]
            assert send["args"]["bytes"] == recv["args"]["bytes"]
            assert -2 * self.clock_error <= arrow["f"]["ts"] - arrow["s"]["ts"] < 60e6


@pytest.mark.parametrize("servers", ["1", "colocated"])
def test_trace_of_all_ranks(servers):
    write_mlp()
    assert "wrote steps 11 to 14" in train(f"--workers 2 --ps {servers} {TRACED}").stderr
    trace = Trace()
    trace.check()
    assert trace.clock_error == 0
    for worker in (0, 1):
        phases = trace.names("phase", worker)
        assert [name for name in phases if "step" in name] == [f"step {n}" for n in range(11, 15)]
        assert (phases.count("input"), phases.count("evaluation")) == (4, 1)
    assert trace.names("phase", 0).count("saving") == 1
    updates = [s["cat"] for s in trace.slices if s["args"].get("op") == "ApplyAdam"]
    assert updates.count("op") == updates.count("wait") == 4 * 4  # one worker waits for the other


def test_clocks_are_aligned():
    shifted = ["unshare", "--time", "--monotonic", "5000"]
    if subprocess.run([*shifted, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot make a time namespace")
    write_mlp()
    words = [RANKFLOW, *command(f"--ps 1 {TRACED}")]
    run(*words, ":", "-n", 1, *shifted, *words, ranks=2)
    trace = Trace()
    trace.check()
    assert trace.clock_error > 0


def test_default_steps_and_an_odd_file_name():
    write_mlp()
    name = 'a "<b>": #\x1b[2J.json'
    result = run(RANKFLOW, *command("train.steps=14"), "--trace", name)
    assert "wrote steps 5 to 14" in result.stderr
    assert '"<b>": #\\x1b[2J.json' in result.stderr
    assert "\x1b" not in result.stderr
    assert Trace(name).names("phase", 0).count("input") == 10
    assert "in \\x9b\u011b\n" in train("--out \x9b\u011b").stdout
    assert "has none of the steps 3 to 4" in train("--trace t.json --trace-steps 3-4").stderr


def test_shares_and_bytes():
    write_mlp(features=100, units=500)
    result = train("--workers 2 --ps 1 --verbose checkpoint.every_steps=5")
    report = summary()["time"]
    assert sum(report["shares"].values()) == pytest.approx(1, abs=1e-3)
    assert report["shares"]["saving"] > 0
    shown = [int(share) / 100 for share in re.findall(r"(\d+)%", result.stderr)]
    assert shown == pytest.approx(list(report["shares"].values()), abs=0.0051)
    variables = 4 * (101 * 500 + 501 * 3)  # to each worker, and as many bytes back
    assert 0 <= report["bytes_per_step"] - 2 * 2 * variables < 1000


@pytest.mark.parametrize(("mode", "slowed"), [("sync", 2), ("async", 1)])
def test_a_slowed_worker_is_named(running, mode, slowed):
    write_mlp(examples=20000)
    process = running(f"{ENDLESS} --workers 3 --ps 1 --mode {mode} checkpoint.every_steps=0")
    victim = pids()[slowed]
    for _ in range(6):
        os.kill(victim, signal.SIGSTOP)
        time.sleep(0.2)
        os.kill(victim, signal.SIGCONT)
        time.sleep(0.005)
    process.send_signal(signal.SIGTERM)
    assert f"the slowest is rank {slowed} (worker {slowed}, on " in finish(process, 75).stderr
    assert summary()["time"]["slowest_rank"] == slowed
