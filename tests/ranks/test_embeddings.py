"""Embedding tables across ranks, through tests/ranks/embeddings.c."""

import re

import h5py
import numpy as np
import pytest
from harness import run_rank_test
from segments import read_table


def run_tables(workers, servers, **env):
    return run_rank_test("embeddings", workers + servers, {"SERVERS": str(servers), **env})


@pytest.mark.parametrize(("workers", "layouts"), [(1, [0, 3]), (2, [0, 1, 3]), (4, [0])])
def test_training_is_right_and_gives_the_same_bits_on_any_servers(workers, layouts):
    sums = [re.findall(r"checksum \w+", run_tables(workers, n).stdout) for n in layouts]
    assert len(set(sums[0])) == 5
    assert all(other == sums[0] for other in sums)


def test_a_table_is_restored_on_any_layout(tmp_path):
    dealt, whole = tmp_path / "dealt", tmp_path / "whole"
    run_tables(1, 3, SAVE=str(dealt))
    run_tables(3, 0, RESTORE=f"{dealt}-1")
    run_tables(1, 2, RESTORE=f"{dealt}-1")
    run_tables(1, 0, RESTORE=f"{dealt}-1", SAVE=str(whole))
    run_tables(2, 0, RESTORE=f"{whole}-1")

    counted = np.arange(100003 * 13, dtype=np.float32).reshape(-1, 13)
    np.testing.assert_array_equal([*read_table(f"{dealt}-1", "variables/long").values()], counted)
    with h5py.File(f"{dealt}-1/segment-1.h5") as segment:
        np.testing.assert_array_equal(segment["variables/long/rows"][()], counted[1::3])


@pytest.mark.slow
def test_no_rank_holds_much_more_than_its_share(tmp_path):
    run_rank_test("large_table", 1)
    run_rank_test("large_table", 4, {"SAVE": str(tmp_path / "large")})
    run_rank_test("large_table", 3, {"RESTORE": str(tmp_path / "large-1")})
