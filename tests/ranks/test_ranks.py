"""The Check programs in tests/ranks, under a real mpirun."""

import pytest
from harness import BUILD, GPU, run, run_rank_test

MPI = {"RANKFLOW_TEST_TRANSPORT": "mpi"}
OVER_TCP = MPI | {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
ON_GPUS = {"RANKFLOW_TEST_GPU": GPU}
WITHOUT_SINGLE_COPY = MPI | {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}


@pytest.mark.parametrize(
    ("ranks", "env"), [(1, {}), (2, {}), (2, MPI), (3, OVER_TCP), (3, WITHOUT_SINGLE_COPY), (4, {})]
)
def test_random_graphs_give_the_same_bits_wherever_they_are_placed(ranks, env):
    run_rank_test("random_graphs", ranks, env)


@pytest.mark.gpu
@pytest.mark.parametrize(("ranks", "env"), [(1, {}), (2, {}), (3, MPI)])
def test_random_graphs_give_the_bits_of_a_cpu_on_gpus(ranks, env):
    run_rank_test("random_graphs", ranks, env | ON_GPUS)


@pytest.mark.gpu
def test_random_training_steps_give_the_bits_of_one_gpu():
    run_rank_test("random_steps", 3, ON_GPUS)


@pytest.mark.parametrize("env", [{}, MPI])
def test_random_training_steps_give_the_bits_of_one_rank(env):
    run_rank_test("random_steps", 3, env)


@pytest.mark.parametrize(("ranks", "env"), [(1, {}), (4, {}), (4, MPI)])
def test_a_steady_step_allocates_nothing(ranks, env):
    run_rank_test("steady_step", ranks, env)


@pytest.mark.gpu
def test_a_steady_step_on_a_gpu_allocates_nothing():
    run_rank_test("steady_step", 1, ON_GPUS)


@pytest.mark.gpu
def test_the_c_api_on_a_gpu():
    run_rank_test("gpu_trainer", 1, ON_GPUS)


@pytest.mark.parametrize("env", [{}, WITHOUT_SINGLE_COPY])  # where small messages overtake large
def test_replicas(env):
    run_rank_test("replicas", 4, env)


@pytest.mark.parametrize(("transport", "ranks"), [("mpi", 2), ("shm", 3)])
def test_channels(transport, ranks):
    run_rank_test("channels", ranks, {"RANKFLOW_TEST_TRANSPORT": transport})


@pytest.mark.parametrize("level", ["single", "multiple"])
def test_inside_a_program_that_uses_mpi(level):
    run_rank_test("inside_mpi", 4, {"RANKFLOW_MPI_THREADS": level})


def test_an_error_inside_mpi():
    run_rank_test("mpi_errors", 2)


def test_waiting():
    run_rank_test("waiting", 2)


def test_a_frozen_rank_is_named_and_ends_the_job():
    env = {"CK_FORK": "no", "RANKFLOW_FREEZE": "1"}
    result = run(BUILD / "tests/ranks/waiting", ranks=2, env=env, status=7)
    assert result.stderr.count("rankflow: rank 1 (ps 0, on ") == 1
    assert "silent for 1 s" in result.stderr
