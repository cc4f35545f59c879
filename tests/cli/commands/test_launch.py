"""rankflow launch, with programs of the shell and the C library's examples."""

import re

import pytest
from harness import BUILD, RANK_VARIABLE, RANKFLOW, rankflow, run


def test_each_rank_runs_the_program_with_its_arguments():
    echo = "sh", "-c", f'echo "${RANK_VARIABLE}$0$1"', "--help", "--"
    printed = rankflow("launch", "--ranks", 2, "--", *echo).stdout
    assert sorted(printed.split()) == ["0--help--", "1--help--"]


def test_mpirun_reads_none_of_the_arguments():
    words = ["a", ":", "echo", "", "b c", "--mca", "x", "y", "word=z", ":"]
    printed = rankflow("launch", "--", "printf", "<%s>", *words).stdout
    assert printed == "".join(f"<{word}>" for word in words)


def test_the_ranks_make_one_cluster():
    program = BUILD / "examples/data_parallel"
    assert rankflow("launch", "--ranks=3", "--", program).stdout.count("w = 3.00") == 1


@pytest.mark.parametrize(
    ("end", "status", "message"),
    [
        ("echo why >&2; exit 7", 7, "why\n"),
        ("kill -9 $$", 1, "rank 1 on .* killed by signal 9.*\n"),
    ],
)
def test_the_first_rank_to_fail_ends_the_others(end, status, message):
    script = f'if [ "${RANK_VARIABLE}" = 1 ]; then {end}; fi; exec sleep 1000'
    errors = rankflow("launch", "--ranks=2", "--", "sh", "-c", script, status=status).stderr
    assert re.fullmatch(f"(rankflow: )?{message}", errors)


def test_mistakes_are_named():
    assert "needs a program" in rankflow("launch", status=2).stderr
    assert "cannot run nothing" in rankflow("launch", "--", "nothing", status=2).stderr
    result = run(RANKFLOW, "launch", "--ranks=3", "--", "true", ranks=2, status=2)
    assert "needs 3 ranks, but mpirun has started 2" in result.stderr
