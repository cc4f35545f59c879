"""The package's view of the C library agrees with the headers."""

import ctypes
import pickle
import re
import sys

import numpy as np
import pytest
from harness import ROOT, run

import rankflow as rf
from rankflow import _library


def header(name):
    return (ROOT / "include/rankflow" / name).read_text()


def test_the_statuses_are_those_of_the_header():
    declared = re.findall(r"RF_ERR_(\w+) = (\d+)", header("status.h"))
    assert {name: int(number) for name, number in declared} == {s.name: s for s in rf.Status}


def test_the_dtypes_are_those_of_the_library():
    name = _library.function("rf_dtype_name", ctypes.c_char_p, ctypes.c_int)
    known = {number: name(number).decode() for number in range(64)}
    known = {number: text for number, text in known.items() if text not in ("invalid", "bfloat16")}
    assert known == {number: dtype.name for number, dtype in _library.DTYPES.items()}


def test_a_tensor_shows_an_array_to_the_library():
    array = np.arange(6, dtype=np.int16).reshape(2, 3)
    tensor = _library.Tensor.view(array)
    at = _library.function("rf_tensor_at", ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)
    assert [at(ctypes.byref(tensor), i) for i in range(6)] == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(tensor.copy(), array)


def test_a_failed_status_is_an_exception_with_its_message():
    open_checkpoint = _library.checked("rf_checkpoint_open", ctypes.c_char_p, ctypes.c_void_p)
    with pytest.raises(rf.Error, match="nothing.h5") as caught:
        open_checkpoint(b"nothing.h5", ctypes.byref(ctypes.c_void_p()))
    assert caught.value.status == rf.Status.IO
    assert pickle.loads(pickle.dumps(caught.value)).status == rf.Status.IO


def test_the_module_runs_the_command(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    assert rf.__version__ in run(sys.executable, "-m", "rankflow", "--version").stdout
