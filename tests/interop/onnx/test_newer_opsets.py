"""The cases that the installed onnx package makes for ops that are newer than Debian's data. None
may give a wrong value."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx_runs import RefusedError, run_model

STORABLE = {np.dtype(name) for name in ["bool", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]}


def is_wanted(case):
    arrays = [array for arrays in case.data_sets[0] for array in arrays]
    is_plain = all(isinstance(a, np.ndarray | np.generic) and a.dtype in STORABLE for a in arrays)
    return is_plain and case.model.opset_import[0].version > 17


@pytest.mark.filterwarnings("ignore")
def test_each_case_matches_or_is_refused(tmp_path):
    def check(case):
        folder, graph, (inputs, wanted) = tmp_path / case.name, case.model.graph, case.data_sets[0]
        folder.mkdir()
        onnx.save(case.model, folder / "m.onnx")
        feeds = {info.name: value for info, value in zip(graph.input, inputs, strict=True)}
        try:
            results = run_model(folder / "m.onnx", feeds, [o.name for o in graph.output], folder)
            for got, want in zip(results, wanted, strict=True):
                close = 2e-3 if want.dtype == np.float16 else 1e-5 if want.dtype.kind == "f" else 0
                np.testing.assert_allclose(got, want, 1e-3 * (close > 0), close, strict=True)
        except RefusedError as refusal:
            return "refused", f"{case.name}: {refusal}"
        except AssertionError as error:
            return "wrong", f"{case.name}: {error}"
        return "passed", case.name

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(check, filter(is_wanted, collect_testcases(None))))
    passed = sum(kind == "passed" for kind, _ in outcomes)
    print(*(text for kind, text in outcomes if kind == "refused"), sep="\n")
    print(f"{passed} of {len(outcomes)} pass")
    wrong = [text for kind, text in outcomes if kind == "wrong"]
    assert not wrong, "\n".join(wrong)
    assert passed > len(outcomes) / 2
