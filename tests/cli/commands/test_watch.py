"""rankflow watch, on real runs and on logs that are written to order."""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import struct
import subprocess
import termios
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from harness import DEADLINE, RANKFLOW, finish, rankflow, start
from training import ENDLESS, RUN, log, summary, train, write_mlp

SVG = "{http://www.w3.org/2000/svg}"
BRAILLE = re.compile("[\u2801-\u28ff]")
HOSTILE = "a<b>&\"c'\033[2J\x9b\n\ufffe"


def line(step, loss, **metrics):
    entry = {"step": step, "epoch": 1, "loss": loss, "metrics": metrics, "examples_per_s": 1000}
    return json.dumps(entry) + "\n"


def write_run(folder, text):
    """A run that was killed long ago."""
    path = Path(folder) / "metrics.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 0))
    return path


def state(*arguments):
    return json.loads(rankflow("watch", *arguments, "--json").stdout)["runs"]


def plotted(*arguments):
    """The first panel's first curve, read off the picture through the labels of its axes."""
    rankflow("watch", *arguments, "--output", "plot.svg")
    panel = ET.parse("plot.svg").find(f"{SVG}g")
    ticks = {"x": [], "y": []}
    for grid, label in zip(panel, panel[1:], strict=False):
        if grid.get("stroke") == "#e6e6e6":
            x, y, direction = re.match(r"M(\S+) ([\d.]+)([vh])", grid.get("d")).groups()
            value = float(label.text.replace("k", "e3").replace("M", "e6"))
            ticks["x" if direction == "v" else "y"].append((float(x) + float(y), value))
    path = next(p for p in panel.iter(f"{SVG}path") if p.get("stroke-width")).get("d")
    pixels = np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", path), float).T
    scales = (np.polyfit(*np.array(ticks[axis]).T, 1) for axis in "xy")
    return [np.polyval(scale, values) for scale, values in zip(scales, pixels, strict=True)]


@contextlib.contextmanager
def on_terminal(*arguments, rows=24, columns=80, **variables):
    """Yield the process, and a function that reads until some text has come or the output ends."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    env = {**os.environ, "TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **variables}
    command = ["timeout", str(DEADLINE), RANKFLOW, "watch", *arguments]
    process = subprocess.Popen(command, stdout=theirs, env=env)
    os.close(theirs)

    pending = b""  # so that a read starts where the one before it found its text

    def read(until=None):
        nonlocal pending
        with contextlib.suppress(OSError):  # the end of a terminal's output
            while not until or until.encode() not in pending:
                pending += os.read(ours, 65536)
        data, end, pending = pending.partition(until.encode()) if until else (pending, b"", b"")
        return (data + end).decode(errors="replace").replace("\r\n", "\n")

    try:
        yield process, read
    finally:
        process.terminate()
        process.wait()
        os.close(ours)


def shown(*arguments, **options):
    with on_terminal(*arguments, **options) as (process, read):
        text = read()
        assert process.wait() == 0
    return text


def test_a_finished_run():
    write_mlp()
    train("train.log_every=2")
    (run,) = state(RUN)
    assert (run["state"], run["step"]) == ("finished", summary()["global_step"])
    assert run["latest"]["val_accuracy"] == summary()["metrics"]["val_accuracy"]
    steps, losses = plotted(RUN)
    assert steps == pytest.approx([entry["step"] for entry in log()], abs=0.05)
    assert losses == pytest.approx([entry["loss"] for entry in log()], abs=0.002)

    text = re.sub("\033\\[[\\d;]*m", "", shown(RUN))
    assert all(f"{name} by step" in text for name in ("loss", "accuracy", "examples_per_s"))
    assert len(text.splitlines()) < 24 and max(map(len, text.splitlines())) <= 80


def test_a_live_run_is_redrawn_until_it_ends(running):
    write_mlp()
    training = running(ENDLESS)
    with on_terminal(RUN, "--interval", "0.05") as (process, read):
        assert "running" in read(until="\033[J")
        assert "running" in read(until="\033[J")
        assert "\033[H" not in shown(RUN, "--once")
        training.send_signal(signal.SIGTERM)
        finish(training, status=75)
        last = read().split("\033[H")[-1]
        assert process.wait() == 0
    assert f"stopped  step {log()[-1]['step']} " in last


def test_the_terminal_shows_the_curve_s_shape():
    write_run("v", "".join(line(step, abs(step - 50)) for step in range(101)))
    text = rankflow("watch", "v", "--metric", "loss", env={"LC_ALL": "C"}).stdout
    rows = [row[7:] for row in text.splitlines() if re.match(r"[ \d]{6}[|+].*\*", row)]
    lefts, rights = [row.index("*") for row in rows], [row.rindex("*") for row in rows]
    assert len(rows) > 10 and lefts == sorted(lefts) and rights == sorted(rights, reverse=True)
    assert lefts[-1] + rights[-1] == pytest.approx(lefts[0] + rights[0], abs=1)


def test_colour_and_unicode_follow_the_environment():
    write_run("a", line(1, 3) + line(9, 1))
    write_run("b", line(1, 1) + line(9, 2))
    full = shown("a", "b")
    assert "\033[0;34m" in full and "\033[0;33m" in full and BRAILLE.search(full)
    plain = shown("a", "b", NO_COLOR="1")
    assert "\033" not in plain and re.search(r"\*\S* a  o\S* b$", plain)  # markers instead
    assert shown("a", "b", LC_ALL="en_US.ISO-8859-1").isascii()
    assert "\033" not in shown("a", "b", TERM="dumb") + rankflow("watch", "a", "b").stdout
    assert "loss" in shown("a", "b", rows=2, columns=3)


def test_a_half_written_line_waits_and_a_rewritten_log_is_read_anew():
    process = start(RANKFLOW, "watch", "run", "--follow", "--json", "--interval", "0.01")

    def wait_for(**expected):
        for text in process.stdout:
            (run,) = json.loads(text)["runs"]
            assert run["damaged_lines"] == 0
            if (run | run["latest"]).items() >= expected.items():
                return run
        raise AssertionError(f"never saw {expected}")

    try:
        wait_for(state="not started")
        with write_run("run", "").open("a", buffering=1) as file:
            file.write(line(10, 3) + line(20, 2, lost=1) + line(30, 1)[:25])
            wait_for(step=20, loss=2)
            file.write(line(30, 1)[25:])
            wait_for(step=30, loss=1)
            process.send_signal(signal.SIGSTOP)  # so that it never sees the log get shorter
            file.truncate(len(line(10, 3)))
            file.write(line(21, 2.25) + line(31, 1.25) + line(41, 0.25))
            process.send_signal(signal.SIGCONT)
            assert "lost" not in wait_for(step=41, loss=0.25)["latest"]
            file.truncate(len(line(10, 3)))
            wait_for(step=10, loss=3)
    finally:
        process.kill()
        process.communicate()


def test_damaged_lines_are_counted_and_repeated_steps_replace():
    damage = '{"step": 3, "lo\n\0\0\n[1]\n' + "[" * 100 + "\n"
    write_run("run", line(1, 5) + line(2, 9) + line(4, 9) + damage + line(2, 4) + line(3, 2))
    (run,) = state("run")
    assert (run["state"], run["damaged_lines"]) == ("interrupted", 4)
    assert np.array(plotted("run")) == pytest.approx(np.array([[1, 2, 3], [5, 4, 2]]), abs=0.01)
    assert "damaged lines skipped: 4" in rankflow("watch", "run").stdout


def test_smoothing_and_a_spike_in_a_long_run():
    write_run("short", line(1, 4) + line(2, 1) + line(3, 1))
    assert plotted("short", "--smooth", 0.5)[1] == pytest.approx([4, 3 / 1.5, 2.5 / 1.75], abs=0.01)
    write_run("long", "".join(line(step, 1 + 8 * (step == 12345)) for step in range(20000)))
    steps, losses = plotted("long")
    assert len(steps) < 4000
    assert (steps[losses.argmax()], losses.max()) == pytest.approx((12345, 9), rel=0.005)


@pytest.mark.parametrize(
    "losses",
    [
        [],
        [1],
        [0, 0],
        [None, None],
        [1, None, 2],
        [-1e308, 1e308],
        [1e-320, 0],
        [1e299, -1e299, 1e-299],
    ],
)
def test_awkward_values(losses):
    write_run("run", "".join(line(step, loss) for step, loss in enumerate(losses)))
    for flags in [(), ("--log",)]:
        rankflow("watch", "run", *flags)
        rankflow("watch", "run", *flags, "--output", "plot.svg")
        assert not re.search("nan|inf", Path("plot.svg").read_text())
        ET.parse("plot.svg")


def test_names_stay_text():
    folders = HOSTILE, os.fsdecode(b"caf\xc3\xa9\xff")
    for folder in folders:
        write_run(folder, line(1, 2, **{HOSTILE: 0.5}))
    escaped = "a<b>&\"c'\\x1b[2J\\xc2\\x9b\\x0a\\xef\\xbf\\xbe"
    rankflow("watch", *folders, "--output", "plot.svg")
    texts = [text.text for text in ET.parse("plot.svg").iter(f"{SVG}text")]
    assert texts.count(escaped) == 2 and "café\\xff" in texts
    text = shown(*folders, NO_COLOR="1", columns=200)
    assert escaped in text and not re.search("[\033\x9b\ufffd]", text)
    assert shown(*folders, LC_ALL="C").isascii()
    run = state(*folders)[0]
    assert run["folder"] == HOSTILE and run["latest"][HOSTILE] == 0.5


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        ("absent", "absent does not exist"),
        ("run .", ". is not a run folder"),
        ("run --metric los", 'did you mean "loss"'),
        ("run --smooth 1", "--smooth"),
        ("run --output plot.png", ".svg"),
        ("run --output absent/plot.svg", "absent/plot.svg"),
        ("run --once --follow", "contradicts"),
    ],
)
def test_bad_usage(flags, part):
    write_run("run", line(1, 1))
    result = rankflow("watch", *flags.split(), status=2)
    assert part in result.stderr and result.stdout == ""
