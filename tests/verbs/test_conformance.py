"""The suites of tests/ranks, over verbs."""

import re

import pytest
from harness import BUILD
from machine import mpirun, words

CHECK = {"CK_FORK": "no", "CK_TAP_LOG_FILE_NAME": "-", "RANKFLOW_TEST_TRANSPORT": "verbs"}
NOT_READY = ("rcvd_rnr_err", "send_rnr_err", "out_of_buffer", "rnr_nak_retry_err")  # rxe's, mlx5's


def run_suite(machine, program, settings, env=None):
    """Run a Check program with one rank for each string of variables in `settings`."""
    ranks = (f"{setting} exec {words(BUILD / 'tests' / program)}" for setting in settings)
    result = machine.run(mpirun(*ranks), env=CHECK | (env or {}))
    assert len(re.findall(r"1\.\.[1-9]", result.stdout)) == len(settings), result.stdout
    assert " verbs on " in result.stderr


def assert_always_ready(counted):
    refusals = {name: counted[name] for name in NOT_READY if name in counted}
    if not refusals:
        pytest.skip("the suite passed, but this adapter does not count receiver-not-ready")
    assert not any(refusals.values()), refusals


@pytest.mark.short
def test_channels_conform_and_no_receiver_is_ever_not_ready(machine):
    """Two ranks flood a slow one, among the rest."""
    assert_always_ready(
        machine.count_during(lambda: run_suite(machine, "ranks/channels", [""] * 3))
    )


@pytest.mark.parametrize("inline", [pytest.param(0, marks=pytest.mark.short), 60])
def test_channels_keep_to_the_limits_of_a_small_strict_adapter(machine, inline):
    def run():
        run_suite(machine, "verbs/strict-channels", [""] * 2, {"STRICT_INLINE": inline})

    assert_always_ready(machine.count_during(run))


def test_the_limit_on_queue_pairs_is_named(machine):
    rank = f"exec {words(BUILD / 'tests/verbs/strict-channels')}"
    env = CHECK | {"STRICT_INLINE": 0, "STRICT_PAIRS": 1}
    result = machine.run(mpirun(rank, rank), status=None, env=env)
    assert result.returncode
    said = "has 1 for all processes together (max_qp), and this rank, one of 2 on it, holds 1"
    assert said in result.stdout


def test_channels_survive_the_loss_of_one_packet_in_a_hundred(cabled):
    cabled.run("for i in 1 2; do tc qdisc add dev veth$i root netem loss 1%; done")
    run_suite(cabled, "ranks/channels", [f"RANKFLOW_TEST_DEVICE=rxe{i}" for i in (1, 2)])
    for i in 1, 2:
        assert int(
            re.search(r"dropped (\d+)", cabled.run(f"tc -s qdisc show dev veth{i}").stdout)[1]
        )


@pytest.mark.parametrize(
    ("suite", "ranks"), [("random_graphs", 2), ("steady_step", 2), ("replicas", 4)]
)
def test_the_runtime_works_over_verbs(machine, suite, ranks):
    run_suite(machine, f"ranks/{suite}", [""] * ranks)
