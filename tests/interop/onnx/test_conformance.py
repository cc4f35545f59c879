"""ONNX's own test data, from Debian's libonnx-testdata, through `rankflow run`. Each case must give
the stored values or be refused, and refused.txt says which, and with what words."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_runs import RefusedError, run_model

DATA = Path(os.environ.get("ONNX_TEST_DATA", "/usr/share/libonnx-testdata/data"))
LISTED = (Path(__file__).parent / "refused.txt").read_text().splitlines()
REFUSED = dict(line.split(": ", 1) for line in LISTED if not line.startswith("#"))


def read(path, info):
    """Gives None for what no .npy file can hold, which the model must be refused for anyway."""
    kind = info.type.tensor_type.elem_type
    if kind in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        return None
    array = onnx.numpy_helper.to_array(onnx.load_tensor(path))
    if kind == onnx.TensorProto.BFLOAT16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


def check(case, folder):
    graph = onnx.load(case / "model.onnx").graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [info for info in graph.input if info.name not in stored]
    data = case / "test_data_set_0"
    feeds = {info.name: read(data / f"input_{i}.pb", info) for i, info in enumerate(inputs)}
    feeds = {name: value for name, value in feeds.items() if value is not None}
    got = run_model(case / "model.onnx", feeds, [info.name for info in graph.output], folder)
    for i, info in enumerate(graph.output):
        want = read(data / f"output_{i}.pb", info)
        assert got[i].shape == want.shape
        if info.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            # This release of the data cuts the bits off, where the standard now rounds.
            np.testing.assert_allclose(got[i].astype(np.float32), want, rtol=2**-7)
        elif want.dtype.kind == "f":
            assert got[i].dtype == want.dtype
            np.testing.assert_allclose(got[i], want, rtol=1e-3, atol=1e-6)
        else:
            np.testing.assert_array_equal(got[i], want, strict=True)


@pytest.mark.short
@pytest.mark.parametrize("group", ["node", "simple", "pytorch-converted", "pytorch-operator"])
def test_each_case_matches_or_is_refused(group, tmp_path):
    def find_fault(case):
        (tmp_path / case.name).mkdir()
        words = REFUSED.get(f"{group}/{case.name}")
        try:
            check(case, tmp_path / case.name)
        except RefusedError as refusal:
            return None if words and words in str(refusal) else f"{case.name} REFUSED {refusal}"
        except AssertionError as error:
            return f"{case.name} WRONG {error}"
        return f"{case.name} passes, but is listed as refused" if words else None

    cases = sorted((DATA / group).iterdir())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = [fault for fault in pool.map(find_fault, cases) if fault]
    assert cases
    assert not faults, "\n".join(faults)
    passed = sum(f"{group}/{case.name}" not in REFUSED for case in cases)
    print(f"{passed} of {len(cases)} pass")
