"""`rankflow run` agrees with TensorFlow, on the fixtures or on the cases in $RANKFLOW_CASES."""

import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_cases as cases
from harness import ROOT, run

SUITE = ROOT / "tests/interop/tensorflow"
FIXTURES = SUITE / "fixtures.tar.xz"
GENERATED = os.environ.get("RANKFLOW_CASES")


def case_names():
    if GENERATED:
        return sorted(os.listdir(GENERATED))
    with tarfile.open(FIXTURES) as archive:
        return sorted({Path(member.name).parent.name for member in archive if member.isfile()})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if GENERATED:
        return Path(GENERATED)
    unpacked = tmp_path_factory.mktemp("fixtures")
    run("tar", "-xf", FIXTURES, "-C", unpacked)
    return unpacked


@pytest.mark.parametrize("name", case_names())
def test_rankflow_gives_what_tensorflow_gave(name, folder, tmp_path):
    problems = cases.compare(folder / name, tmp_path)
    assert not problems, "\n".join(problems)


def test_the_cases_hold_every_required_op(folder):
    held = {op for name in case_names() for op in cases.settings_of(folder / name)["ops"]}
    assert set((SUITE / "required_ops.txt").read_text().split()) - held == set()


def test_the_comparison_notices_a_wrong_value_dtype_or_shape():
    want = np.float32([100, 0, np.nan])
    assert not cases.difference(want + np.float32([0.01, 1e-5, 0]), want)
    for got in [100.03, 0, np.nan], [100, 3e-5, np.nan], [100, 0, 0], [[100, 0, np.nan]]:
        assert cases.difference(np.float32(got), want)
    assert cases.difference(want.astype(np.float64), want)
    assert cases.difference(np.int64([2**60 + 1]), np.int64([2**60]))
