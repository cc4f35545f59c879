"""Cases of the ops that measure, cut, join and rearrange tensors."""

import math

import numpy as np
from draw import makes, shape_from


@makes("Shape Size")
def measure(c):
    return c.node(input=c.data(c.shape()), out_type=c.dtype_for("out_type"))


@makes("Rank")
def rank(c):
    return c.node(input=c.data(c.shape(0, 6)))


@makes("ShapeN")
def shape_n(c):
    inputs = [c.data(c.shape()) for _ in range(c.integer(1, 3))]
    return c.node(input=inputs, out_type=c.dtype_for("out_type"))


@makes("EnsureShape")
def ensure_shape(c):
    shape = c.shape()
    return c.node(input=c.data(shape), shape=[c.choice(n, None) for n in shape])


@makes("Reshape", weight=2)
def reshape(c):
    shape = c.shape()
    cut = c.integer(0, len(shape))
    new = c.choice([math.prod(shape[:cut]), *shape[cut:]], shape[::-1], [*shape, 1])
    if new and c.chance():
        new[c.integer(0, len(new) - 1)] = -1
    return c.node(c.data(shape), c.ints(new, "Tshape"))


@makes("ExpandDims")
def expand_dims(c):
    shape = c.shape()
    axis = c.axis(len(shape) + 1)
    return c.node(c.data(shape), c.ints(c.choice(axis, axis, [axis]), "Tdim"))


@makes("Squeeze")
def squeeze(c):
    shape = [c.choice(1, n) for n in c.shape()]
    axes = [axis for axis in c.axes(len(shape)) if shape[axis] == 1]
    return c.node(input=c.data(shape), axis=axes)


@makes("Fill")
def fill(c):
    return c.node(c.ints(c.shape(), "index_type"), c.data([]))


@makes("BroadcastTo")
def broadcast_to(c):
    shape = c.shape(0, 5)
    return c.node(c.data(c.stretchable(shape)), c.ints(shape, "Tidx"))


@makes("BroadcastGradientArgs", weight=8)
def broadcast_gradient_args(c):
    shape = c.shape(0, 5)
    return c.node(*(c.ints(c.stretchable(shape), c.dtype) for _ in range(2)))


@makes("Tile", weight=2)
def tile(c):
    shape = c.shape()
    return c.node(c.data(shape), c.ints([c.length() for _ in shape], "Tmultiples"))


@makes("Transpose")
def transpose(c):
    shape = c.shape(0, 5)
    return c.node(c.data(shape), c.ints(c.rng.permutation(len(shape)), "Tperm"))


@makes("InvertPermutation", weight=2)
def invert_permutation(c):
    return c.node(x=c.ints(c.rng.permutation(c.integer(0, 20)), c.dtype))


@makes("ReverseV2")
def reverse(c):
    shape = c.shape()
    return c.node(c.data(shape), c.ints(c.axes(len(shape)), "Tidx"))


@makes("Slice", weight=2)
def box(c):
    shape, dtype = c.shape(), c.dtype_for("Index")
    begin = [c.integer(0, n) if c.chance(0.2) else c.integer(0, n // 2) for n in shape]
    size = [c.choice(-1, n - b, c.integer(0, n - b)) for n, b in zip(shape, begin, strict=True)]
    return c.node(c.data(shape), c.ints(begin, dtype), c.ints(size, dtype))


def subscripts(c, shape):
    """StridedSlice's vectors and masks. A bit that another overrides is sometimes set as well."""
    kinds = [c.choice("range", "range", "index") for _ in range(c.integer(0, len(shape)))]
    lengths = shape[: len(kinds)]
    if c.chance(0.4):
        at = c.integer(0, len(kinds))
        lengths = [*shape[:at], 0, *shape[len(shape) - len(kinds) + at :]]
        kinds.insert(at, "ellipsis")
    for _ in range(c.choice(0, 0, 1, 2)):
        at = c.integer(0, len(kinds))
        kinds.insert(at, "new")
        lengths.insert(at, 0)

    rows = []
    for kind, n in zip(kinds, lengths, strict=True):
        stride = 1 if kind == "index" else c.choice(1, 1, 1, 2, 3, -1, -1, -2)
        begin, end = sorted(c.integer(-1, n + 1) for _ in range(2))[:: np.sign(stride)]
        if kind == "index":
            begin = c.integer(0, max(n - 1, 0))
        rows.append((c.signed(begin, n), c.signed(end, n), stride))

    def mask(probabilities):
        return sum(c.chance(probabilities.get(kind, 0)) << i for i, kind in enumerate(kinds))

    edges = {"range": 0.4, "new": 0.2, "ellipsis": 0.2, "index": 0.1}
    masks = {
        "begin_mask": mask(edges),
        "end_mask": mask(edges),
        "ellipsis_mask": mask({"ellipsis": 1}),
        "new_axis_mask": mask({"new": 1, "ellipsis": 0.1}),
        "shrink_axis_mask": mask({"index": 1, "new": 0.1, "ellipsis": 0.1}),
    }
    return np.array(rows).reshape(-1, 3).T, masks


@makes("StridedSlice", weight=8)
def strided_slice(c):
    shape, dtype = c.shape(), c.dtype_for("Index")
    vectors, masks = subscripts(c, shape)
    c.differentiable = dtype != np.int16
    return c.node(c.data(shape), *(c.ints(v, dtype) for v in vectors), **masks)


@makes("StridedSliceGrad", weight=2)
def strided_slice_grad(c):
    shape, dtype = c.shape(), c.dtype_for("Index")
    vectors, masks = subscripts(c, shape)
    part = shape_from("StridedSlice", np.zeros(shape), *vectors.astype(dtype), **masks)
    inputs = [c.ints(v, dtype) for v in (shape, *vectors)]
    return c.node(*inputs, c.data(part), **masks)


@makes("TensorStridedSliceUpdate", weight=3)
def strided_slice_update(c):
    shape, dtype = c.shape(), c.choice(np.int32, np.int64)
    vectors, masks = subscripts(c, shape)
    part = shape_from("StridedSlice", np.zeros(shape), *vectors.astype(dtype), **masks)
    value = c.stretchable(part)
    return c.node(c.data(shape), *(c.ints(v, dtype) for v in vectors), c.data(value), **masks)


@makes("Pad PadV2")
def pad(c):
    shape = c.shape()
    paddings = c.ints(c.rng.integers(0, 3, [len(shape), 2]), "Tpaddings")
    return c.node(c.data(shape), paddings, *([c.data([])] if c.op == "PadV2" else []))


def parts_along_an_axis(c, count):
    shape = c.shape(1)
    axis = c.integer(0, len(shape) - 1)
    shapes = [[*shape[:axis], c.length(), *shape[axis + 1 :]] for _ in range(count)]
    return shapes, c.signed(axis, len(shape))


@makes("ConcatV2", weight=2)
def concat(c):
    shapes, axis = parts_along_an_axis(c, c.integer(2, 4))
    return c.node([c.data(shape) for shape in shapes], c.ints(axis, "Tidx"))


@makes("ConcatOffset", "shape_type", weight=3)
def concat_offset(c):
    shapes, axis = parts_along_an_axis(c, c.integer(2, 4))
    return c.node(c.ints(axis), [c.ints(shape, c.dtype) for shape in shapes])


@makes("Split")
def split(c):
    (shape,), axis = parts_along_an_axis(c, 1)
    count = c.integer(1, 3)
    shape[axis] *= count
    return c.node(c.ints(axis), c.data(shape), num_split=count)


@makes("SplitV")
def split_v(c):
    shapes, axis = parts_along_an_axis(c, c.integer(1, 4))
    sizes, shape = [shape[axis] for shape in shapes], shapes[0]
    shape[axis] = sum(sizes)
    if c.chance():
        sizes[c.integer(0, len(sizes) - 1)] = -1
    return c.node(
        c.data(shape),
        c.ints(sizes, c.choice(np.int32, np.int64)),
        c.ints(axis),
        num_split=len(sizes),
    )


@makes("Pack")
def pack(c):
    shape = c.shape(0, 3)
    values = [c.data(shape) for _ in range(c.integer(1, 4))]
    return c.node(values=values, axis=c.axis(len(shape) + 1))


@makes("Unpack")
def unpack(c):
    (shape,), axis = parts_along_an_axis(c, 1)
    shape[axis] = c.integer(1, 4)
    return c.node(value=c.data(shape), num=shape[axis], axis=axis)


@makes("SpaceToBatchND BatchToSpaceND")
def space_and_batch(c):
    block = [c.integer(1, 3) for _ in range(c.integer(1, 2))]
    margins = c.rng.integers(0, 3, [len(block), 2])
    packed = [c.integer(2, 4) + int(sum(pair)) // n for pair, n in zip(margins, block, strict=True)]
    batch, rest = c.length(), c.shape(0, 1)
    shape = [batch * math.prod(block), *packed, *rest]
    if c.op == "SpaceToBatchND":
        shape = [batch, *(np.multiply(packed, block) - margins.sum(1)), *rest]
    dtype = c.choice(np.int32, np.int64)
    return c.node(c.data(shape), c.ints(block, dtype), c.ints(margins, dtype))


@makes("GatherV2", "Tparams", weight=4)
def gather(c):
    shape = c.shape(1)
    axis = c.integer(0, len(shape) - 1)
    shape[axis] = c.integer(1, 5)
    batch = c.choice(0, c.integer(0, axis))
    picked = shape[:batch] + c.shape(0, 2)
    indices = c.indices(picked, 0, shape[axis], "Tindices")
    c.differentiable = indices.dtype != np.int16 and 0 not in shape + picked
    if batch and batch < len(picked):
        batch = c.signed(batch, len(picked))
    axis = c.ints(c.signed(axis, len(shape)), "Taxis")
    return c.node(c.data(shape), indices, axis, batch_dims=batch)


@makes("Gather", "Tparams")
def old_gather(c):
    shape = [c.integer(1, 5), *c.shape(0, 2)]
    indices = c.indices(c.shape(0, 2), 0, shape[0], "Tindices")
    return c.node(c.data(shape), indices, validate_indices=c.chance())


def coordinates(c):
    shape = [c.integer(1, 4) for _ in range(c.integer(1, 4))]
    depth, leading = c.integer(1, len(shape)), c.shape(1, 2)
    return shape, c.rng.integers(0, shape[:depth], [*leading, depth]), leading + shape[depth:]


@makes("GatherNd", "Tparams")
def gather_nd(c):
    shape, indices, _ = coordinates(c)
    return c.node(c.data(shape), c.ints(indices, c.choice(np.int32, np.int64)))


@makes("ScatterNd")
def scatter_nd(c):
    (shape, indices, slices), dtype = coordinates(c), c.dtype_for("Tindices")
    return c.node(c.ints(indices, dtype), c.data(slices), c.ints(shape, dtype))


@makes("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax")
def tensor_scatter(c):
    shape, indices, slices = coordinates(c)
    if c.dtype.kind == "b" and c.op != "TensorScatterUpdate":
        c.dtype = np.dtype(np.int32)
    return c.node(c.data(shape), c.ints(indices, c.choice(np.int32, np.int64)), c.data(slices))


@makes("TopKV2", weight=2)
def top_k(c):
    shape = [*c.shape(0, 2), c.choice(c.length(), 40)]
    x = c.array(shape, dtype=np.int8).astype(c.dtype) if c.chance() else c.array(shape)  # ties
    k = c.ints(c.integer(0, shape[-1]), c.choice(np.int32, np.int64))
    return c.node(c.tensor(x), k, index_type=c.choice(np.int32, np.int64))


@makes("MirrorPad MirrorPadGrad", weight=2)
def mirror_pad(c):
    shape, mode = [c.integer(1, 4) for _ in c.shape()], c.choice("REFLECT", "SYMMETRIC")
    margins = [[c.integer(0, n - (mode == "REFLECT")) for _ in range(2)] for n in shape]
    margins = np.reshape(margins, [len(shape), 2])
    if c.op == "MirrorPadGrad":
        shape = np.int32(shape + margins.sum(1)).tolist()
    return c.node(c.data(shape), c.ints(margins, "Tpaddings"), mode=mode)


@makes("Roll")
def roll(c):
    shape, count = c.shape(1), c.choice([], [1], [3])
    shifts = c.ints(c.rng.integers(-9, 9, count), "Tshift")
    axes = c.ints(c.rng.integers(-len(shape), len(shape), count), "Taxis")
    return c.node(c.data(shape), shifts, axes)


@makes("Where")
def where(c):
    shape = c.shape(1)
    return c.node(condition=c.tensor(c.array(shape) * c.array(shape, dtype=bool)))


@makes("OneHot")
def one_hot(c):
    shape, depth = c.shape(0, 3), c.length()
    indices = c.indices(shape, -1, depth + 1, "TI")
    axis = c.integer(-1, len(shape))
    return c.node(indices, c.ints(depth), c.data([]), c.data([]), axis=axis)


@makes("UnsortedSegmentSum", weight=2)
def segment_sum(c):
    leading, segments = c.shape(0, 2), c.integer(1, 5)
    ids = c.indices(leading, -2, segments, "Tindices")
    c.differentiable = ids.dtype != np.int16
    return c.node(c.data(leading + c.shape(0, 2)), ids, c.ints(segments, "Tnumsegments"))


@makes("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd")
def unsorted_segments(c):
    leading, segments = c.shape(0, 2), c.integer(1, 5)
    ids = c.indices(leading, -2, segments, c.choice(np.int32, np.int64))
    x = c.array(leading + c.shape(0, 2), dtype=c.choice(c.dtype, np.int8))  # with ties and zeros
    return c.node(c.tensor(x.astype(c.dtype)), ids, c.ints(segments, "Tnumsegments"))


def sorted_ids(c, count):
    """Some segments may have no rows."""
    ids = np.sort(c.rng.integers(0, 5, count))
    return c.tensor(ids.astype(c.choice(np.int32, np.int64)))


@makes("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin")
def sorted_segments(c):
    count = c.integer(0, 7)
    return c.node(c.data([count, *c.shape(0, 2)]), sorted_ids(c, count))


@makes("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", weight=3)
@makes("SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments", weight=2)
@makes("SparseSegmentSqrtNWithNumSegments", weight=2)
@makes("SparseSegmentSumGrad SparseSegmentMeanGrad SparseSegmentSqrtNGrad", weight=2)
def sparse_segments(c):
    c.dtype = c.dtype if c.dtype.kind == "f" else np.dtype(np.float32)
    # Without ids, TensorFlow leaves the gradient unset.
    count, rows, rest = c.integer(c.op.endswith("Grad"), 7), c.integer(1, 5), c.shape(0, 2)
    c.differentiable &= count > 0
    picked = c.indices([count], 0, rows, c.choice(np.int32, np.int64)), sorted_ids(c, count)
    if c.op.endswith("Grad"):
        return c.node(c.data([5, *rest]), *picked, c.ints(rows))
    segments = [c.ints(c.integer(5, 7))] if "With" in c.op else []
    return c.node(c.data([rows, *rest]), *picked, *segments)


@makes("SparseToDense")
def sparse_to_dense(c):
    shape, dtype = [c.integer(1, 4) for _ in c.shape(1, 3)], c.dtype_for("Tindices")
    points = np.argwhere(c.array(shape, dtype=bool))
    values = c.data(c.choice([], [len(points)]))
    points = points[:, 0] if len(shape) == 1 and c.chance() else points
    return c.node(c.ints(points, dtype), c.ints(shape, dtype), values, c.data([]))


@makes("LowerBound UpperBound")
def search(c):
    if c.dtype.kind in "bc":
        c.dtype = np.dtype(np.float32)
    rows = c.integer(1, 3)
    ordered, values = np.sort(c.array([rows, c.integer(1, 9)]).round()), c.array([rows, 6]).round()
    return c.node(c.tensor(ordered), c.tensor(values), out_type=c.choice(np.int32, np.int64))


@makes("Bucketize", weight=2)
def bucketize(c):
    boundaries = np.sort(c.rng.integers(-6, 6, c.integer(1, 6))) / 2
    return c.node(c.data(c.shape(), extremes=True), boundaries=boundaries.tolist())


@makes("MatrixBandPart")
def band_part(c):
    shape, dtype = c.shape(2), c.dtype_for("Tindex")
    return c.node(c.data(shape), *(c.ints(c.integer(-1, n), dtype) for n in shape[-2:]))


@makes("MatrixDiag MatrixDiagPart MatrixSetDiag MatrixDiagV2 MatrixDiagPartV2 MatrixSetDiagV2")
@makes("MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3", weight=3)
def diagonals(c):
    batch, rows, columns = c.shape(0, 2), c.integer(1, 5), c.integer(1, 5)
    kind, _, version = c.op.partition("V")
    low, high = sorted(c.integer(1 - rows, columns - 1) if version else 0 for _ in range(2))
    length = min(rows + min(high, 0), columns - max(low, 0))
    whole, band = [*batch, rows, columns], [*batch, *[high - low + 1][: high > low], length]
    shapes = {"MatrixDiag": [band], "MatrixDiagPart": [whole], "MatrixSetDiag": [whole, band]}
    inputs = [c.data(shape) for shape in shapes[kind]]
    # Without the band's shape, TensorFlow's gradient finds it with a tf.cond.
    c.differentiable = kind != "MatrixSetDiag" or inputs[1].shape.is_fully_defined()
    if version:
        inputs.append(c.ints(c.choice(low, [low]) if low == high else [low, high]))
    if version and kind == "MatrixDiag":
        inputs += [c.ints(c.choice(-1, n)) for n in (rows, columns)]
    if version and kind != "MatrixSetDiag":
        inputs.append(c.data([]))
    align = c.choice("LEFT", "RIGHT") + "_" + c.choice("LEFT", "RIGHT")
    return c.node(*inputs, **({"align": align} if version == "3" else {}))


@makes("Unique", weight=2)
def unique(c):
    x = c.array([c.integer(0, 20)], extremes=True)
    x = c.rng.choice(x, x.size) if x.size else x
    return c.node(x=c.tensor(x), out_idx=c.dtype_for("out_idx"))


@makes("ListDiff")
def list_diff(c):
    x, y = (c.array([c.integer(0, 9)], dtype=np.int8).astype(c.dtype) for _ in range(2))
    return c.node(c.tensor(x), c.tensor(y), out_idx=c.dtype_for("out_idx"))


@makes("DynamicPartition")
def dynamic_partition(c):
    leading, count = c.shape(0, 2), c.integer(1, 3)
    data = c.data(leading + c.shape(0, 2))
    return c.node(data, c.indices(leading, 0, count), num_partitions=count)


@makes("DynamicStitch ParallelDynamicStitch", weight=2)
def dynamic_stitch(c):
    # TensorFlow leaves a row that no index names as it finds it.
    shapes, row = [c.shape(0, 2) for _ in range(c.integer(1, 3))], c.shape(0, 2)
    sizes = [math.prod(shape) for shape in shapes]
    numbers = c.rng.permutation(sum(sizes))
    if c.op == "DynamicStitch":
        numbers %= c.integer(1, max(sum(sizes), 1))
    pieces = np.split(numbers, np.cumsum(sizes)[:-1])
    indices = [c.ints(piece.reshape(shape)) for piece, shape in zip(pieces, shapes, strict=True)]
    return c.node(indices, [c.data(shape + row) for shape in shapes])
