"""A layer large enough for its gradient to be made in pieces, and its shards to be mapped."""

import pytest
from training import assert_same_bits, train, weights, write_mlp


@pytest.mark.parametrize(
    ("workers", "layouts"),
    [
        (2, ["--ps 1", "--ps 3", "--ps colocated", "--ps colocated --transport mpi"]),
        (3, ["--ps colocated"]),
    ],
)
def test_the_bits_are_those_of_the_whole_product(workers, layouts):
    # Odd sizes put the shards' ends within pages. The last batch leaves a worker without examples.
    write_mlp(examples=19, features=701, units=523, train={"batch_size": 9, "epochs": 2})
    train(f"--workers {workers} --ps 1 --transport mpi --threads 4 --out whole")  # no pieces
    for index, layout in enumerate(layouts):
        train(f"--workers {workers} {layout} --threads 1 --out run{index}")
        assert_same_bits(weights(f"run{index}"), weights("whole"))
