"""What `rankflow train` shows on stderr while it runs."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from harness import DEADLINE, RANKFLOW
from training import command, log, train, write_mlp

CODES = re.compile(r"\x1b\[[0-9]*[mK]")
COLOR = re.compile(r"\x1b\[[0-9]*m")


def on_terminal(flags, width=100, **variables):
    """All that a run writes to a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
    inherited = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "LC_ALL", "LC_CTYPE")}
    env = inherited | {"TERM": "xterm", "LANG": "C.UTF-8"} | variables
    process = subprocess.Popen([RANKFLOW, *command(flags)], stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):
        while True:
            output += terminal.read(65536)
    assert process.wait(DEADLINE) == 0, output
    return output.decode()


def bars(output):
    return [
        text for text in CODES.sub("", output).split("\r") if re.match(r"epoch \S+ \S* *\d+%", text)
    ]


@pytest.mark.parametrize("layout", ["", "--workers 2 --ps 1"])
def test_a_terminal_gets_a_bar(layout):
    write_mlp()
    output = on_terminal(layout)
    assert COLOR.search(output)
    pattern = r"epoch 1/3 ━+ +2%  loss \S+  accuracy \S+  \d+ examples/s  \d+:\d\d left"
    assert re.fullmatch(pattern, bars(output)[0])
    screen = [CODES.sub("", line.rpartition("\r")[2]) for line in output.split("\r\n")]
    assert [line[:21] for line in screen if line.startswith("epoch")] == [
        f"epoch {n}/3  step {13 * n}/39" for n in (1, 2, 3)
    ]


def test_a_narrow_plain_terminal():
    write_mlp()
    output = on_terminal("", width=40, NO_COLOR="1", LANG="C")
    assert output.isascii()
    assert not COLOR.search(output)
    assert bars(output)
    assert all(len(bar) < 40 and "loss" in bar for bar in bars(output))


def test_a_dumb_terminal_gets_plain_lines():
    write_mlp()
    assert "\x1b" not in on_terminal("", TERM="dumb")


def progress_lines(result):
    assert "\x1b" not in result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("epoch ")]


def test_a_log_gets_few_lines():
    write_mlp()
    lines = progress_lines(train("train.epochs=300 train.log_every=1"))
    assert 21 <= len(lines) < 100
    assert lines[-1].startswith("epoch 300/300  step 3900/3900  loss ")


def test_quiet_and_verbose():
    write_mlp(logging={"verbose": True})
    assert len(progress_lines(train("train.log_every=1"))) == len(log()) == 39
    quiet = train("--quiet --workers 2 --out quiet")
    assert quiet.stderr == ""
    assert quiet.stdout.startswith("Finished at step 39")
