"""Runs a script under plain TensorFlow, and under rankflow."""

import re
import sys
from pathlib import Path

import numpy as np
from harness import ROOT, run

ENVIRONMENT = {"PYTHONPATH": str(ROOT / "python"), "TF_CPP_MIN_LOG_LEVEL": "2"}
RANKFLOW = sys.executable, "-m", "rankflow.tensorflow"

# TensorFlow's servers listen on every interface, so it gets a network with only loopback.
LOOPBACK = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"


def on_rankflow(*words, folder="rankflow", **options):
    Path(folder).mkdir(exist_ok=True)
    return run(*RANKFLOW, *words, cwd=folder, env=ENVIRONMENT, **options)


def on_tensorflow(*words, folder="tensorflow"):
    Path(folder).mkdir(exist_ok=True)
    return run(*LOOPBACK, sys.executable, *words, cwd=folder, env=ENVIRONMENT)


def on_grpc(*words):
    return on_tensorflow(ROOT / "bench/tf_tasks.py", *words)


def assert_same_text(ours, theirs, tolerance=2e-3):
    """Apart from the last digits of decimal numbers."""
    number = re.compile(r"-?\d+\.\d+(?:e-\d+)?|-?\d+e-\d+")
    assert number.sub("#", ours) == number.sub("#", theirs)
    values = [list(map(float, number.findall(text))) for text in (ours, theirs)]
    assert values[0]
    np.testing.assert_allclose(*values, rtol=tolerance, atol=tolerance / 10)
