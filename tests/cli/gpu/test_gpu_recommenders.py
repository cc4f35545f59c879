"""The models of docs/recommenders.md train on a GPU as on a CPU."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import GPU
from recommenders import CONFIGS, write_data
from training import summary, train, weights

pytestmark = pytest.mark.gpu

MAKE_IDS = "deepfm", "next-item"  # on the GPU, while ids are always sorted on the host
ORDINARY = "dcn", "wide-and-deep"  # whose ops the others have too


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in ORDINARY)) for n in CONFIGS]
)
def test_a_model_trains_as_on_a_cpu(name):
    write_data(50)
    Path("job.yaml").write_text(CONFIGS[name])
    flags = "train.batch_size=11 optimizer=sgd --workers 2"
    train(f"{flags} --out cpu")
    on_host = re.findall(r"(\w+) runs on the host", train(f"{flags} --device {GPU}").stderr)
    assert on_host == (["Unique"] if name in MAKE_IDS else [])
    want = weights("cpu")
    for variable, got in weights().items():
        np.testing.assert_allclose(got, want[variable], rtol=1e-3, atol=1e-5, err_msg=variable)
    assert summary()["metrics"] == pytest.approx(summary("cpu")["metrics"], rel=1e-3, nan_ok=True)
