"""The programs of cases.py give under rankflow what they give under TensorFlow."""

import pickle

import cases
import numpy as np
import pytest
from both import on_rankflow, on_tensorflow

pytestmark = [pytest.mark.short, pytest.mark.parametrize("form", cases.FORMS)]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    both = []
    for run in on_rankflow, on_tensorflow:
        folder = tmp_path_factory.mktemp("cases")
        run(cases.__file__, "results", folder=folder)
        both.append(pickle.loads((folder / "results").read_bytes()))
    return both


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, np.ndarray | np.generic | float) and np.asarray(ours).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", [name for name in cases.CASES if name not in cases.REFUSED])
def test_the_result_is_tensorflows(results, name, form):
    (outcome, ours), (their_outcome, theirs) = (side[name, form] for side in results)
    assert their_outcome == "returned", theirs
    assert outcome == "returned", ours
    assert_same(ours, theirs)


@pytest.mark.parametrize("name", cases.REFUSED)
def test_a_refusal_names_its_cause(results, name, form):
    (outcome, ours), (their_outcome, theirs) = (side[name, form] for side in results)
    assert their_outcome == "returned", theirs
    assert outcome == "raised"
    error = ours[ours.rindex("\ntensorflow.python.framework.errors_impl.") :]
    assert all(word in error for word in cases.REFUSED[name]), ours
