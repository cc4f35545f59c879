"""If, Loop and Scan whose course depends on data, against ONNX Runtime and a plain loop."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser
from onnx_runs import RefusedError, run_model
from training import classes, train, weights, write_config, write_h5

pytestmark = pytest.mark.short
X = np.random.default_rng(0).normal(size=(40, 50, 30)).astype("f4")  # too large to be folded

BRANCH = """(float[40,50,30] x) => (float[40,50,30] y) {
    zero = Constant<value = float {0}>()
    total = ReduceSum<keepdims = 0>(x)
    holds = Greater(total, zero)
    y = If(holds) <then_branch = yes () => (float[40,50,30] a) { a = Exp(x) },
                   else_branch = no () => (float[40,50,30] b) { b = Identity(x) }>
}"""
HALVING = """(float[40,50,30] x) => (float[40,50,30] y, float[N] tops) {
    most = Constant<value = int64 {MOST}>()
    go = Constant<value = bool {GO}>()
    y, tops = Loop(most, go, x) <body = turn (int64 i, bool c, float[40,50,30] s)
                                       => (bool more, float[40,50,30] next, float top) {
        half = Constant<value = float {0.5}>()
        next = Mul(s, half)
        top = ReduceMax<keepdims = 0>(next)
        more = Greater(top, half)
    }>
}"""
SCAN = """(float[40,50,30] x) => (float[40,30] y, float[40,30,50] sums) {
    start = ReduceMean<axes = [1], keepdims = 0>(x)
    y, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
        scan_input_directions = [BACK], scan_output_directions = [1],
        body = turn (float[40,30] s, float[40,30] row) => (float[40,30] next, float[40,30] out) {
            squashed = Tanh(s)
            next = Add(squashed, row)
            out = Identity(next)
        }>
}"""


def write(text, initializers=()):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main {text}')
    model.graph.initializer.extend(initializers)
    onnx.save(model, "m.onnx")
    return [output.name for output in model.graph.output]


def halving(most, go=1):
    return HALVING.replace("MOST", str(most)).replace("GO", str(go))


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        (BRANCH, 1),
        (BRANCH, -1),
        (halving(100), 1),
        (halving(2), 1),
        (halving(100, go=0), 1),
        (SCAN.replace("BACK", "0"), 1),
        (SCAN.replace("BACK", "1"), 1),
    ],
    ids=["then", "else", "ends_by_data", "ends_by_count", "no_turn", "scan", "scan_backward"],
)
def test_it_runs_as_in_onnx_runtime(text, sign, tmp_path):
    fetches, feeds = write(text), {"x": sign * X}
    want = onnxruntime.InferenceSession("m.onnx").run(fetches, feeds)
    for got, expected in zip(run_model("m.onnx", feeds, fetches, tmp_path), want, strict=True):
        np.testing.assert_allclose(got, expected, 1e-5, 1e-5, strict=True)


def test_collecting_without_a_trip_count_is_refused(tmp_path):
    fetches = write(halving(2**63 - 1))
    with pytest.raises(RefusedError, match="must have a trip count"):
        run_model("m.onnx", {"x": X}, fetches, tmp_path)


def test_a_scan_trains():
    """h' = h + x[t] w, so the sum of all h is linear in w, with x[t] counted 5 - t times."""
    text = """(float[N,5] x) => (float[N,3] y) {
        last = Constant<value_ints = [2]>()
        first = Constant<value_ints = [0]>()
        steps = Unsqueeze(x, last)
        start = MatMul(x, w0)
        end, all = Scan(start, steps) <num_scan_inputs = 1, scan_input_axes = [1],
            body = turn (float[N,3] h, float[N,1] step) => (float[N,3] next, float[N,3] out) {
                term = MatMul(step, w)
                next = Add(h, term)
                out = Identity(next)
            }>
        y = ReduceSum<keepdims = 0>(all, first)
    }"""
    w, data = np.array([[0.1, -0.2, 0.05]], "f4"), classes(7)
    stored = {"w": w, "w0": np.zeros((5, 3), "f4")}
    write(text, [onnx.numpy_helper.from_array(value, name) for name, value in stored.items()])
    write_h5("train.h5", data)
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": {"graph": "m.onnx", "inputs": ["x"], "output": "y"},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 0.5},
            "train": {"batch_size": 7, "epochs": 1},
        }
    )
    train("--workers 2 --ps 1")
    features = data["x"] @ np.arange(5.0, 0, -1)[:, None]
    scores = np.exp(features @ w)
    errors = scores / scores.sum(1, keepdims=True) - np.eye(3)[data["y"]]
    np.testing.assert_allclose(weights()["w"], w - 0.5 * features.T @ errors / 7, atol=1e-5)
