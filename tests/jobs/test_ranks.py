"""The Check programs in tests/ranks, under a real mpirun."""

import pytest
from harness import BUILD, run, run_rank_test

OVER_TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
WITHOUT_SINGLE_COPY = {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}


@pytest.mark.parametrize(
    ("ranks", "env"), [(1, {}), (2, {}), (3, OVER_TCP), (3, WITHOUT_SINGLE_COPY), (4, {})]
)
def test_random_graphs_give_the_same_bits_wherever_they_are_placed(ranks, env):
    run_rank_test("random_graphs", ranks, env)


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_steady_step_allocates_nothing(ranks):
    run_rank_test("steady_step", ranks)


def test_replicas():
    run_rank_test("replicas", 4, WITHOUT_SINGLE_COPY)  # so small messages can overtake large ones


def test_channels():
    run_rank_test("channels", 2)


@pytest.mark.parametrize("level", ["single", "multiple"])
def test_inside_a_program_that_uses_mpi(level):
    run_rank_test("inside_mpi", 4, {"RANKFLOW_MPI_THREADS": level})


def test_waiting():
    run_rank_test("waiting", 2)


def test_a_frozen_rank_is_named_and_ends_the_job():
    env = {"CK_FORK": "no", "RANKFLOW_FREEZE": "1"}
    result = run(BUILD / "tests/ranks/waiting", ranks=2, env=env, status=7)
    assert result.stderr.count("rankflow: rank 1 (ps 0, on ") == 1
    assert "silent for 1 s" in result.stderr
