"""Every op that has a translation, in every dtype, on the values at which runtimes disagree."""

import os
from pathlib import Path

import make_graphs
import numpy as np
import pytest
from exported import export, predictions
from harness import rankflow, run
from make_graphs import dense, tf
from training import RUN, assert_one_message, train, write_config, write_h5

WIDTH = 6
FLOATS, INTEGERS = ["float32", "float64"], ["int8", "int16", "int32", "int64", "uint8"]
INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1
ops = tf.raw_ops


def edge_values(dtype):
    """Sixteen of them."""
    if dtype == "bool":
        return [False, True] * 8
    if dtype in FLOATS:
        finite = [0, 1, -1, 0.5, 2.5, -3.5, 7, 1e-9, 300.7, -200.2, 3e9, -1e19, 0.1]
        return [np.nan, np.inf, -np.inf, *finite]
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    wide = [2**31 + 5, -(2**32) + 9, 2**53 + 1]
    near = [least, least + 1, most, most - 1, most // 3]
    return np.array([*near, 0, 1, -1, 2, 3, -3, 7, -100, *wide]).astype(dtype)


def elementwise(x, y, dtype):
    yield from ((op, op(x=x, y=y)) for op in (ops.Equal, ops.NotEqual))
    yield from ((op, op(condition=tf.equal(x, y), t=x, e=x[:, ::-1])) for op in [ops.SelectV2])
    yield "Select", ops.Select(condition=tf.equal(x, y)[:, 0], x=x, y=y)
    yield from ((f"Cast to {to}", ops.Cast(x=x, DstT=to)) for to in [*FLOATS, *INTEGERS, "bool"])
    if dtype == "bool":
        yield from ((op, op(x=x, y=y)) for op in (ops.LogicalAnd, ops.LogicalOr))
        return
    binary = [ops.Add, ops.AddV2, ops.Sub, ops.Mul, ops.Maximum, ops.Minimum, ops.Less]
    binary += [ops.LessEqual, ops.Greater, ops.GreaterEqual]
    binary += [ops.SquaredDifference] * (np.dtype(dtype).itemsize > 2)
    unary = [ops.Square] + [ops.Abs, ops.Neg, ops.Sign, ops.Round] * (dtype != "uint8")
    activations, divisor = [ops.Relu, ops.Relu6], y
    if dtype in FLOATS:
        binary += [ops.RealDiv, ops.Pow]
        unary += [ops.Ceil, ops.Floor, ops.Exp, ops.Log, ops.Log1p, ops.Reciprocal, ops.Rsqrt]
        unary += [ops.Sqrt, ops.Sigmoid, ops.Tanh, ops.Sin]
        yield "small Log1p", ops.Log1p(x=x) * 1e9
    else:
        binary.append(ops.BitwiseXor)
        divisor = tf.where_v2(tf.equal(y, 0), tf.ones_like(y), y)
        for exponent in [0, 1, 5] * (dtype != "uint8"):
            yield f"Pow {exponent}", ops.Pow(x=x, y=tf.constant(exponent, dtype))
    if dtype == "float32":
        unary += [ops.Cos, ops.Tan, ops.Erf]
        activations += [ops.Elu, ops.Selu, ops.Softplus, ops.Softsign, ops.LeakyRelu]
    yield from ((op, op(x=x, y=y)) for op in binary)
    yield from ((op, op(x=x, y=divisor)) for op in (ops.FloorDiv, ops.FloorMod))
    yield from ((op, op(x=x)) for op in unary)
    yield from ((op, op(features=x)) for op in activations)
    yield from (
        ("AddN", ops.AddN(inputs=[x, y, x])),
        ("BiasAdd", ops.BiasAdd(value=x, bias=counting(x))),
    )


def counting(x):
    return tf.constant(np.arange(x.shape[-1]).astype(x.dtype.as_numpy_dtype))


def along_axes(x, dtype):
    cube = tf.reshape(x, [-1, 2, 3])
    for op in (ops.ArgMax, ops.ArgMin):
        yield from ((f"{op.__name__} {axis}", op(input=cube, dimension=axis)) for axis in (1, -1))
    if dtype == "bool":
        yield "Any", ops.Any(input=cube, axis=-1)
        return
    for flag in (False, True):
        yield "Cumsum", ops.Cumsum(x=cube, axis=-1, exclusive=flag, reverse=flag)
    extremes = [ops.Max, ops.Min]
    for op in [ops.Sum, ops.Mean, ops.Prod] + extremes * (dtype != "int16"):
        for axes in ([1], [-1], [2, 1], []):
            yield f"{op.__name__} {axes}", op(input=cube, axis=tf.constant(axes, "int32"))
        for keep in [False, True] * (dtype in FLOATS or op not in extremes):
            yield f"empty {op.__name__}", op(input=cube[:, :, :0], axis=-1, keep_dims=keep)
    if dtype != "int8":
        yield "BatchMatMulV2", ops.BatchMatMulV2(x=cube[:, :1, :1], y=cube[:, :, 1:2], adj_y=True)
    if dtype in FLOATS:
        yield from ((op, op(logits=x[:, :2])) for op in (ops.Softmax, ops.LogSoftmax))
    if dtype in [*FLOATS, "int8", "uint8"]:
        images = tf.reshape(x, [-1, 2, 3, 1])
        yield "MaxPool", tf.nn.max_pool2d(images, [1, 2], 1, "SAME")
        padded = tf.pad(images, [[0, 0], [1, 0], [0, 1], [0, 0]])
        yield "padded MaxPool", tf.nn.max_pool2d(padded, 2, 1, "VALID")


def rearranged(x):
    batch, empty = tf.shape(x)[0], x[:, :0]
    yield from (("Pad", tf.pad(x, [[0, 0], [1, 2]])), ("Tile", tf.tile(x, [1, 2])))
    yield "PadV2", ops.PadV2(input=x, paddings=[[0, 0], [1, 0]], constant_values=counting(x)[1])
    yield from (("empty Pad", tf.pad(empty, [[0, 0], [1, 2]])), ("no Tile", tf.tile(x, [1, 0])))
    yield from (("OnesLike", ops.OnesLike(x=x)), ("ZerosLike", ops.ZerosLike(x=x)))
    yield from (("Pack", tf.stack([x, x], -1)), ("Unpack", tf.unstack(x, axis=1)[2]))
    yield from (("Gather", tf.gather(x, [5, 0], axis=1)), ("Concat", tf.concat([empty, x], 1)))
    yield from (("SplitV", part) for part in tf.split(x, [0, -1, 2], 1))
    yield from (("Reverse", tf.reverse(x, [1])), ("empty Reverse", tf.reverse(empty, [1])))
    steps = tf.reshape(tf.range(batch + 5, batch, -2) - batch, [1, 3])
    yield "Range", tf.tile(steps, [batch, 1])
    yield "BroadcastTo", tf.broadcast_to(x[:, :1], [batch, 3])
    yield "empty BroadcastTo", tf.broadcast_to(x[:, :1], [batch, 0])
    for sizes in ([batch, 3, 0], [-1, 0, 1], [batch, 0, -1], [batch, -1]):
        yield "empty Reshape", tf.tile(tf.shape(tf.reshape(empty, sizes))[None, 1:], [batch, 1])
        yield "empty Reshape", tf.concat([tf.reshape(tf.reshape(empty, sizes), [batch, 0]), x], 1)


def sliced(x):
    bounds = [None, 0, 2, 6, -1, -6, -7, INT32_MAX, -INT32_MAX - 1]
    for stride in (-1, -2, 2, -INT32_MAX):
        for first in bounds:
            yield from ((f"[{first}:{end}:{stride}]", x[:, first:end:stride]) for end in bounds)
    wide = [tf.constant([0, n], "int64") for n in (3, INT64_MAX)]
    yield "int64 bounds", tf.strided_slice(x, *wide, tf.constant([1, -1], "int64"), 1, 1)


def windows(x):
    """In both layouts, of finite numbers."""
    images = tf.reshape(tf.tile(x, [1, 10]), [-1, 4, 5, 3]) * np.linspace(-1, 1, 60).reshape(
        4, 5, 3
    )
    kernel = tf.constant(np.random.default_rng(0).normal(size=(2, 3, 3, 2)), x.dtype)
    for layout, order in (("NHWC", [0, 1, 2, 3]), ("NCHW", [0, 3, 1, 2])):
        given, one = tf.transpose(images, order), [1, 1, 1, 1]
        uneven = np.array([1, 2, 1, 1])[order].tolist()
        sides = np.array([[0, 0], [1, 0], [0, 2], [0, 0]])[order].ravel().tolist()
        for keys in (
            {"strides": uneven, "padding": "SAME"},
            {"strides": one, "dilations": uneven, "padding": "SAME"},
            {"strides": one, "padding": "EXPLICIT", "explicit_paddings": sides},
        ):
            for op in (ops.Conv2D, ops.DepthwiseConv2dNative):
                y = op(input=given, filter=kernel, data_format=layout, **keys)
                yield f"{op.__name__} {layout} {keys}", y
        grouped = tf.tile(kernel[:, :, :1], [1, 1, 1, 3])
        yield f"groups {layout}", tf.nn.conv2d(given, grouped, one, "VALID", data_format=layout)
        keys = {"ksize": np.array([1, 3, 2, 1])[order].tolist(), "strides": uneven}
        keys |= {"padding": "SAME", "data_format": layout}
        yield f"MaxPool {layout}", ops.MaxPool(input=given, **keys)
        yield f"AvgPool {layout}", ops.AvgPool(value=given, **keys)
        vector = counting(images)
        yield f"BiasAdd {layout}", ops.BiasAdd(value=given, bias=vector, data_format=layout)
        if x.dtype == "float32":
            statistics = vector + 1, vector, -vector, vector + 2
            norm = tf.nn.fused_batch_norm(given, *statistics, 0.1, layout, is_training=False)
            yield f"FusedBatchNorm {layout}", norm[0]


def as_columns(y, batch):
    """In float32, which would lose the low bits of a large integer, so those come twice."""
    width = np.prod(y.shape.as_list()[1:], dtype=int)
    y = tf.reshape(y, [batch, width])
    parts = [y, tf.cast(y, "int16")] if y.dtype.is_integer else [y]
    return tf.concat([tf.cast(part, "float32") for part in parts], 1)


def train_cases(dtype, make_cases):
    """Return the data, and the name of the case in each column of the output."""
    names = []

    def build():
        picks = tf.placeholder(tf.int32, [None, 2 * WIDTH], name="picks")
        plain = tf.cast(picks[:, :WIDTH], "float32")
        values = tf.gather(tf.constant(np.array(edge_values(dtype), dtype)), picks)
        columns = []
        for name, y in make_cases(values[:, :WIDTH], values[:, WIDTH:], tf.cast(plain, dtype)):
            columns.append(as_columns(y, tf.shape(picks)[0]))
            names.extend([getattr(name, "__name__", name)] * columns[-1].shape[1])
        make_graphs.add_losses(scores := dense("out", plain, 3))
        tf.concat([*columns, scores], 1, name="logits")
        names.extend(["scores"] * 3)

    # Each value meets each other, and the last rows hold one value throughout.
    pairs = np.random.default_rng(3).permutation(258).reshape(-1, WIDTH) % 256
    picks = np.concatenate([np.hstack([pairs // 16, pairs % 16]), np.mgrid[:3, : 2 * WIDTH][0]])
    data = {"picks": picks.astype("i4")}
    write_h5("data.h5", data | {"labels": np.arange(len(picks)) % 3})
    make_graphs.write("in.pb", build)
    model = {"graph": "in.pb", "inputs": ["picks"], "targets": "labels"}
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": model | {"output": "logits", "loss": "loss"},
            "optimizer": {"type": "sgd", "learning_rate": 0.01},
            "train": {"batch_size": 8, "steps": 1},
        }
    )
    train()
    return data, np.array(names)


def onnx_outputs(data, status=0):
    export("model.onnx")
    np.savez("feeds.npz", **data)
    script = Path(__file__).with_name("run_onnx.py")
    python = os.environ["ONNX_PYTHON"]
    result = run(python, script, "model.onnx", "feeds.npz", "got.npz", 1000, status=status)
    return result.stderr if status else np.load("got.npz")["1000"]


def graphdef_outputs(data):
    export("model.pb")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(Path("model.pb").read_bytes()), name="")
        return session.run("output:0", {f"{name}:0": x for name, x in data.items()})


def differences(names, got, want):
    """The first wrong value of each case."""
    assert got.shape == want.shape
    rows, columns = np.nonzero(~np.isclose(got, want, rtol=1e-4, atol=1e-4, equal_nan=True))
    return {
        str(names[c]): f"{got[r, c]} for {want[r, c]}" for r, c in zip(rows, columns, strict=True)
    }


@pytest.mark.short
@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "bool"])
def test_both_runtimes_agree_with_predict(dtype):
    def cases(x, y, finite):
        yield from (*elementwise(x, y, dtype), *along_axes(x, dtype), *rearranged(x))
        if dtype == "float32":
            yield from (*sliced(finite), *windows(finite))

    data, names = train_cases(dtype, cases)
    want = predictions()
    assert not (wrong := differences(names, onnx_outputs(data), want)), str(wrong)
    assert not (wrong := differences(names, graphdef_outputs(data), want)), str(wrong)


def test_tensorflow_takes_float64_windows_in_both_layouts():
    data, names = train_cases("float64", lambda x, y, finite: windows(finite))
    assert not differences(names, graphdef_outputs(data), predictions())
    result = rankflow("export", RUN, "--output", "model.onnx", status=2)
    assert_one_message(result, "Conv2D", "another dtype than float64")


@pytest.mark.parametrize(
    ("dtype", "op", "need"),
    [
        ("float64", tf.cos, "another dtype than float64"),
        ("float64", tf.nn.leaky_relu, "another dtype than float64"),
        ("float64", lambda x: ops.Cast(x=x, DstT="float32", Truncate=True), "truncates"),
        ("int16", lambda x: tf.reduce_max(x, 1), "another dtype than int16"),
        ("int32", lambda x: x ** (x % 3), "exponent"),
        ("int64", lambda x: tf.reduce_max(x[:, :0], 1), "not empty"),
        ("float32", lambda x: tf.matmul(x[:, :0], tf.zeros([0, 2])), "not empty"),
    ],
)
def test_what_onnx_runtime_would_get_wrong_is_refused(dtype, op, need):
    train_cases(dtype, lambda x, y, finite: [("refused", op(x))])
    assert_one_message(rankflow("export", RUN, "--output", "model.onnx", status=2), need)
    assert not Path("model.onnx").exists()


def test_a_negative_id_fails_as_in_predict():
    data, _ = train_cases("float32", lambda x, y, finite: [("row", x)])
    assert "out of data bounds" in onnx_outputs({"picks": data["picks"] - 1}, status=1)
