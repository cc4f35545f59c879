"""Cases of element-wise ops, reductions, products, losses and random numbers."""

import numpy as np
from draw import DTYPES, makes, op_def_registry, tf


def broadcast_pair(c):
    shape = [c.integer(1, 3), c.integer(20, 70)] if c.chance(0.1) else c.shape()
    return c.stretchable(shape), c.stretchable(shape)


@makes("Abs Neg Sign Square Exp Expm1 Reciprocal Sin Cos Tanh Sigmoid Erf Erfc Floor Ceil")
@makes("Rint IsFinite IsNan IsInf Relu Relu6 Elu Selu Softplus Softsign Identity Snapshot")
@makes("StopGradient ZerosLike OnesLike Conj")
def unary(c):
    return c.node(c.data(c.shape(), -8, 8, extremes=True))


@makes("Round")
def round_floats(c):
    # tf.round() leaves integers alone. The kernel, which it never gives them to, makes them 0.
    c.dtype = c.dtype if c.dtype.kind == "f" else np.dtype(np.float32)
    return unary(c)


@makes("Log Log1p Sqrt Rsqrt")
def of_positive_numbers(c):
    return c.node(c.data(c.shape(), 0.1, 5, extremes=True))


@makes("Tan L2Loss")
def of_small_numbers(c):
    return c.node(c.data(c.shape(), -1.3, 1.3))


@makes("Asin Acos Atan Sinh Cosh Asinh Acosh Atanh", weight=2)
def trigonometry(c):
    c.dtype = np.finfo(c.dtype).dtype if c.dtype.kind in "fc" else np.dtype(np.float32)
    limits = {
        "Asin": (-0.95, 0.95),
        "Acos": (-0.95, 0.95),
        "Atanh": (-0.95, 0.95),
        "Acosh": (1.1, 9),
    }
    return c.node(c.data(c.shape(), *limits.get(c.op, (-5, 5)), extremes=True))


@makes("LogicalNot", None)
def logical_not(c):
    return c.node(x=c.data(c.shape()))


@makes("PreventGradient CheckNumerics")
def with_message(c):
    c.differentiable = c.op == "CheckNumerics"
    return c.node(c.data(c.shape()), message="a message")


@makes("Real Imag ComplexAbs")
def parts(c):
    return c.node(c.data(c.shape()), Tout=np.finfo(c.dtype).dtype)


@makes("Complex")
def whole(c):
    return c.node(*map(c.data, broadcast_pair(c)), Tout=np.result_type(c.dtype, 1j))


@makes("Cast", "SrcT", weight=5)
def cast(c):
    # A float beyond an integer's range has no defined result.
    to = np.dtype(c.choice(*DTYPES))
    is_defined = c.dtype.kind not in "fc" or to.kind not in "iu"
    x = c.array(c.shape(), 0 if to == np.uint8 else -100, 100, extremes=is_defined)
    x = np.where(c.array(x.shape, dtype=bool), x, np.zeros_like(x))
    return c.node(x=c.tensor(x), DstT=to, Truncate=c.chance(0.3))


@makes("Add AddV2 Sub Mul SquaredDifference Maximum Minimum Less LessEqual Greater GreaterEqual")
@makes("Atan2")
def binary(c):
    return c.node(*(c.data(shape, extremes=True) for shape in broadcast_pair(c)))


@makes("LogicalAnd LogicalOr", None)
def logical(c):
    return c.node(*map(c.data, broadcast_pair(c)))


@makes("Equal NotEqual")
def equality(c):
    strict = c.chance()
    shapes = broadcast_pair(c) if strict or c.chance(0.7) else ([2, 3], [4])
    x, y = (c.array(shape, 0, 1, dtype=np.int8).astype(c.dtype) for shape in shapes)
    return c.node(c.tensor(x), c.tensor(y), incompatible_shape_error=strict)


@makes("RealDiv Div FloorDiv FloorMod TruncateDiv Mod", weight=2)
def division(c):
    x, y = broadcast_pair(c)
    y = c.array(y, -7, 7)
    y = np.where(abs(y) < 0.1, np.ones_like(y), y)
    c.differentiable = c.op != "Mod"
    return c.node(c.data(x, -50, 50, extremes=c.dtype.kind != "f"), c.tensor(y))


@makes("DivNoNan MulNoNan Xdivy Xlogy")
def with_zeros(c):
    x, y = (c.array(shape, 0.2, 3) * c.array(shape, dtype=bool) for shape in broadcast_pair(c))
    if c.dtype.kind == "c" and c.op.startswith("X"):  # complex infinities have many spellings
        y = y + 1
    c.differentiable = c.op.endswith("Nan")
    return c.node(c.tensor(np.asarray(x, c.dtype)), c.tensor(np.asarray(y, c.dtype)))


@makes("Pow", weight=2)
def power(c):
    x, y = broadcast_pair(c)
    if c.dtype.kind == "i":
        return c.node(c.data(x, -9, 9), c.data(y, 0, 9))
    return c.node(c.data(x, 0.2, 3, extremes=True), c.data(y, extremes=True))


@makes("ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad SoftsignGrad SigmoidGrad TanhGrad")
@makes("SqrtGrad RsqrtGrad ReciprocalGrad")
def gradient_op(c):
    shape = c.shape()
    return c.node(c.data(shape, -8, 8), c.data(shape, -8, 8))


@makes("LeakyRelu LeakyReluGrad")
def leaky(c):
    shape = c.shape()
    inputs = [c.data(shape) for _ in op_def_registry.get(c.op).input_arg]
    return c.node(*inputs, alpha=c.choice(0.2, 0.01, -0.5, 1.5))


@makes("AddN")
def add_n(c):
    shape = c.shape()
    return c.node(inputs=[c.data(shape, extremes=True) for _ in range(c.integer(1, 10))])


@makes("Select", weight=2)
def select(c):
    shape = c.shape()
    condition = c.data(c.choice(shape, shape[:1], []), dtype=bool)
    return c.node(condition, c.data(shape), c.data(shape))


@makes("SelectV2")
def select_v2(c):
    shape = c.shape()
    condition = c.data(c.stretchable(shape), dtype=bool)
    return c.node(condition, c.data(c.stretchable(shape)), c.data(c.stretchable(shape)))


def reduce_some_axes(c, shape, x):
    axes = c.axis(len(shape)) if shape and c.chance(0.2) else c.axes(len(shape))
    return c.node(x, c.ints(axes, "Tidx"), keep_dims=c.chance())


@makes("Sum Mean Prod Max Min", weight=3)
def reduction(c):
    shape = c.shape(0, 5)
    if c.op == "Mean" and c.dtype.kind in "iu":  # TensorFlow would divide by zero
        shape = [max(n, 1) for n in shape]
    limits = (0.5, 1.5) if c.op == "Prod" and c.dtype.kind in "fc" else (-3, 3)
    wild = c.dtype.kind in "iu" and (c.op != "Mean" or c.dtype.itemsize < 8)
    return reduce_some_axes(c, shape, c.data(shape, *limits, extremes=wild))


@makes("All Any", None, weight=3)
def logical_reduction(c):
    shape = c.shape()
    return reduce_some_axes(c, shape, c.data(shape))


@makes("ArgMax ArgMin", weight=2)
def position(c):
    shape = c.shape(1, 5)
    x = c.array(shape, 0, 3, dtype=np.int8).astype(c.dtype)  # with ties
    axis = c.ints(c.axis(len(shape)), c.choice(np.int32, np.int64))
    return c.node(c.tensor(x), axis, output_type=c.dtype_for("output_type"))


@makes("Cumsum Cumprod")
def scan(c):
    shape = c.shape(1)
    x, axis = c.data(shape), c.ints(c.axis(len(shape)), "Tidx")
    return c.node(x, axis, exclusive=c.chance(), reverse=c.chance())


@makes("MatMul BatchMatMul BatchMatMulV2", weight=3)
def product(c):
    m, k, n = (c.integer(5, 40) if c.chance(0.15) else c.length() for _ in range(3))
    batch = [] if c.op == "MatMul" else c.shape(0, 2)
    flips = c.chance(), c.chance()
    operands = []
    for sides, flip in zip(([m, k], [k, n]), flips, strict=True):
        leading = c.stretchable(batch) if c.op == "BatchMatMulV2" else batch
        operands.append(c.data(leading + sides[:: -1 if flip else 1], -2, 2))
    names = ("transpose_a", "transpose_b") if c.op == "MatMul" else ("adj_x", "adj_y")
    return c.node(*operands, **dict(zip(names, flips, strict=True)))


@makes("Softmax LogSoftmax", weight=3)
def softmax(c):
    scale = c.choice(3, 100)
    return c.node(logits=c.data(c.shape(1), -scale, scale))


@makes("SoftmaxCrossEntropyWithLogits", weight=5)
def cross_entropy(c):
    shape = [c.length(), c.integer(1, 6)]
    logits, labels = c.choice((shape, c.stretchable(shape)), (c.stretchable(shape), shape))
    c.differentiable = logits == labels
    return c.node(c.data(logits, -9, 9), c.data(labels, 0, 1))


@makes("SparseSoftmaxCrossEntropyWithLogits", weight=3)
def sparse_cross_entropy(c):
    batch, classes = c.length(), c.integer(1, 6)
    return c.node(c.data([batch, classes], -9, 9), c.indices([batch], 0, classes, "Tlabels"))


@makes("InTopKV2", weight=3)
def in_top_k(c):
    batch, classes = c.length(), c.integer(1, 6)
    scores = c.array([batch, classes], dtype=np.int8).astype(np.float32)
    targets = c.indices([batch], 0, classes, c.dtype)
    return c.node(c.tensor(scores), targets, c.ints(c.integer(1, 3), c.dtype))


def seeds(c):
    most = c.choice(100, 2**31 - 2, 2**62)
    return {"seed": c.integer(-most, most) or 1, "seed2": c.choice(0, c.integer(-most, most))}


def random_shape(c):
    shape = [c.integer(100, 1000)] if c.chance(0.1) else c.shape()
    return c.ints(shape, c.choice(np.int32, np.int64))


@makes("RandomUniform RandomStandardNormal TruncatedNormal", "dtype", weight=4)
def random_floats(c):
    return c.node(shape=random_shape(c), dtype=c.dtype, **seeds(c))


@makes("RandomUniformInt", "Tout", weight=4)
def random_integers(c):
    low, high = np.sort(c.array([2], -50, 50, extremes=True))
    return c.node(random_shape(c), c.ints(low, c.dtype), c.ints(high, c.dtype), **seeds(c))


def stateless_inputs(c):
    """The shape, and a seed or what TensorFlow makes of it."""
    seed = c.data([2], dtype=c.choice(np.int32, np.int64), extremes=True)
    if not c.op.endswith("V2"):
        return random_shape(c), seed
    if c.chance(0.2):
        return random_shape(c), *tf.raw_ops.StatelessRandomGetKeyCounterAlg(seed=seed)
    generator = c.choice(1, 3, tf.raw_ops.StatelessRandomGetAlg())
    return random_shape(c), *tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed), generator


@makes("StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal", "dtype", 2)
@makes("StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2", "dtype", 4)
def stateless_floats(c):
    return c.node(*stateless_inputs(c), dtype=c.dtype)


@makes("StatelessRandomUniformInt StatelessRandomUniformIntV2", "dtype", weight=2)
def stateless_integers(c):
    low, high = np.sort(c.array([2], -50, 50, extremes=True))
    return c.node(*stateless_inputs(c), c.ints(low, c.dtype), c.ints(high, c.dtype))


@makes("UniformCandidateSampler LogUniformCandidateSampler", None, weight=8)
def candidates(c):
    classes, per_example = c.choice(8, 13, 1000), c.integer(1, 3)
    labels = c.indices([c.length(), per_example], 0, classes, np.int64)
    return c.node(labels, per_example, c.integer(1, 8), c.chance(), classes, **seeds(c))


@makes("FixedUnigramCandidateSampler", None, weight=8)
def weighted_candidates(c):
    counts, reserved = c.rng.integers(1, 90, c.choice(8, 13, 60)).tolist(), c.choice(0, 0, 3)
    classes = len(counts) + reserved
    labels = c.indices([c.length(), 1], 0, classes, np.int64)
    options = {"unigrams": counts, "num_reserved_ids": reserved, "distortion": c.choice(1, 0.75)}
    return c.node(labels, 1, c.integer(1, 8), c.chance(), classes, **options, **seeds(c))


@makes("ComputeAccidentalHits", None, weight=8)
def accidental_hits(c):
    """Alone, or within the losses that use it."""
    examples, per_example = c.integer(1, 4), c.integer(1, 2)
    labels = c.tensor(c.rng.integers(0, 9, [examples, per_example]), ranked=True)
    if c.chance(0.3):
        return c.node(labels, c.indices([c.integer(1, 6)], 0, 9, np.int64), per_example)
    weights, biases, x = (
        c.data(shape, -1, 1, dtype=np.float32, ranked=True)
        for shape in ([9, 3], [9], [examples, 3])
    )
    drawn = tf.random.log_uniform_candidate_sampler(
        labels, per_example, 4, True, 9, c.integer(1, 99)
    )
    loss = c.choice(tf.nn.sampled_softmax_loss, tf.nn.nce_loss)
    return loss(weights, biases, labels, x, 4, 9, per_example, drawn, remove_accidental_hits=True)


@makes("Einsum", weight=20)
def einsum(c):
    """Letters may repeat anywhere, and the axes of an ellipsis broadcast."""
    lengths = {letter: c.length() for letter in "abcdZ"}
    batch = c.shape(0, 2) if c.chance(0.4) else None

    def subscripts(letters, ellipsis):
        chosen = list(c.rng.permutation(letters)[: c.integer(0, 3)]) if letters else []
        if chosen and c.chance(0.15):
            chosen.insert(c.integer(0, len(chosen)), c.choice(*chosen))
        if ellipsis:
            chosen.insert(c.integer(0, len(chosen)), "...")
        return chosen

    terms = [subscripts(list(lengths), batch is not None) for _ in range(c.choice(1, 2, 2, 2))]
    result = subscripts(sorted(set(sum(terms, [])) - {"..."}), batch is not None)
    operands = []
    for term in terms:
        shape = sum((c.stretchable(batch) if s == "..." else [lengths[s]] for s in term), [])
        operands.append(c.data(shape, ranked="..." in term))
    equation = ",".join(map("".join, terms)) + "->" + "".join(result)
    return c.node(operands, equation=equation)


@makes("Range", "Tidx", weight=3)
def evenly_spaced(c):
    start, limit = c.array([2], -9, 9)
    step = c.array([], 0.3, 3) * (1 if limit >= start else -1)
    return c.node(*(c.ints(value, c.dtype) for value in (start, limit, step)))


@makes("LinSpace")
def linspace(c):
    return c.node(c.data([]), c.data([]), c.ints(c.integer(1, 9), "Tidx"))


@makes("NoOp", None)
def no_op(c):
    with tf.control_dependencies([c.node()]):
        return tf.identity(c.data(c.shape()))
