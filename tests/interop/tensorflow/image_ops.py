"""Cases of convolutions, pooling, biases and batch normalisation, in both data formats."""

import numpy as np
from draw import add_node, makes, shape_from, tf


class Images:
    """The geometry of a window on images. Lists are written as NHWC, and `order` converts them."""

    def __init__(self, c, dilates, pads_explicitly):
        self.format = c.choice("NHWC", "NHWC", "NCHW")
        self.taps = [c.integer(1, 4), c.integer(1, 4)]
        self.strides = c.choice([1, 1], [2, 2], [c.integer(1, 4), c.integer(1, 4)])
        self.dilations = [c.integer(1, 3), c.integer(1, 3)] if dilates and c.chance(0.3) else [1, 1]
        self.padding = c.choice("SAME", "VALID", *(["EXPLICIT"] if pads_explicitly else []))
        self.margins = [[c.integer(0, n - 1), c.integer(0, n - 1)] for n in self.taps]
        extents = np.multiply(np.subtract(self.taps, 1), self.dilations) + 1
        least = [1, 1] if self.padding == "SAME" else extents
        self.batch = 0 if c.chance(0.04) else c.integer(1, 3)
        self.sides = [int(n) + c.integer(0, 5) for n in least]

    def order(self, nhwc):
        return [nhwc[i] for i in ((0, 3, 1, 2) if self.format == "NCHW" else range(4))]

    def shape(self, channels):
        return self.order([self.batch, *self.sides, channels])

    def attributes(self, **more):
        attributes = {
            "strides": self.order([1, *self.strides, 1]),
            "padding": self.padding,
            "data_format": self.format,
        }
        if self.padding == "EXPLICIT":
            attributes["explicit_paddings"] = sum(self.order([[0, 0], *self.margins, [0, 0]]), [])
        return attributes | {name: self.order([1, *pair, 1]) for name, pair in more.items()}


@makes("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", weight=15)
@makes("DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput", weight=8)
@makes("DepthwiseConv2dNativeBackpropFilter", weight=8)
def convolution(c):
    forward, _, made = c.op.partition("Backprop")
    images = Images(c, dilates=True, pads_explicitly=True)
    depth, width = (c.choice(1, 2, 3, 8, 17) for _ in range(2))
    sets = c.choice(1, 1, 1, 2, 3) if c.op == "Conv2D" else 1
    if forward != "Conv2D":
        # TensorFlow's own kernels take these attributes, but do not heed them,
        images.dilations, images.strides = [1, 1], images.strides[:1] * 2
        images.batch = max(images.batch, 1)  # and leave the gradient of an empty batch unset
        width = c.integer(1, 3)
    if c.op == "Conv2D" and c.dtype == np.float32:
        # Its oneDNN kernel gives an empty batch's result the shape of the input.
        images.batch = max(images.batch, 1)
    x, kernel = images.shape(depth * sets), [*images.taps, depth, width * sets]
    attributes = images.attributes(dilations=images.dilations)
    c.differentiable = not made and sets == 1
    if not made:
        return c.node(c.data(x, -1, 1), c.data(kernel, -1, 1), **attributes)
    dy = c.data(shape_from(forward, np.zeros(x), np.zeros(kernel), **attributes), -1, 1)
    if made == "Filter":
        return c.node(c.data(x, -1, 1), c.ints(kernel), dy, **attributes)
    sizes = images.sides if forward == "Conv2D" and c.chance(0.1) else x
    return c.node(c.ints(sizes), c.data(kernel, -1, 1), dy, **attributes)


def pooling(c):
    images = Images(c, dilates=False, pads_explicitly=c.op.startswith("Max"))
    return images.shape(c.choice(1, 3, 20)), images.attributes(ksize=images.taps)


@makes("MaxPool", weight=4)
def max_pool(c):
    if c.chance(0.1):
        window = [1, 1, 1, c.integer(2, 3)]
        c.differentiable = False
        x = c.data([2, 3, 2, window[3] * c.integer(1, 3)])
        return c.node(input=x, ksize=window, strides=window, padding=c.choice("SAME", "VALID"))
    shape, attributes = pooling(c)
    return c.node(input=c.data(shape), **attributes)


@makes("MaxPoolGrad", weight=4)
def max_pool_grad(c):
    shape, attributes = pooling(c)
    x = c.tensor(c.array(shape, dtype=np.int8).astype(c.dtype))  # with ties
    dy = c.data(shape_from("MaxPool", np.zeros(shape), **attributes))
    return c.node(x, tf.raw_ops.MaxPool(input=x, **attributes), dy, **attributes)


@makes("AvgPool", weight=8)
def avg_pool(c):
    shape, attributes = pooling(c)
    return c.node(value=c.data(shape), **attributes)


@makes("AvgPoolGrad", weight=8)
def avg_pool_grad(c):
    shape, attributes = pooling(c)
    dy = c.data(shape_from("AvgPool", np.zeros(shape), **attributes))
    return c.node(c.ints(shape), dy, **attributes)


@makes("BiasAdd BiasAddGrad", weight=2)
def bias(c):
    shape, data_format = c.shape(2, 5), c.choice("NHWC", "NCHW")
    inputs = [c.data(shape)]
    if c.op == "BiasAdd":
        inputs.append(c.data([shape[1 if data_format == "NCHW" else -1]]))
    return c.node(*inputs, data_format=data_format)


@makes("FusedBatchNorm FusedBatchNormV2 FusedBatchNormGrad FusedBatchNormGradV2", weight=4)
@makes("FusedBatchNormV3 FusedBatchNormGradV3", weight=15)
def batch_norm(c):
    """The reserved outputs hold what each kernel likes, so only the gradient's op sees them."""
    formats = ["NHWC", "NCHW", *(["NDHWC", "NCDHW"] if c.op.endswith("V3") else [])]
    data_format = c.choice(*formats)
    shape = [c.integer(2, 4) for _ in data_format]
    channels = [shape[data_format.index("C")]]
    training, factor = c.chance(), c.choice(1.0, 1.0, 0.1)
    attributes = {"epsilon": c.choice(1e-4, 0.1), "data_format": data_format}
    attributes["is_training"] = training
    x, scale, offset = c.data(shape, -1, 3), c.data(channels), c.data(channels)
    estimates = [0] if training and factor == 1 and c.chance() else channels
    mean, variance = c.data(estimates), c.data(estimates, 0.5, 2)
    inputs = x, scale, offset, mean, variance
    forward = c.op.replace("Grad", "")
    results = add_node(forward, *inputs, exponential_avg_factor=factor, **attributes)
    if "Grad" not in c.op:
        return results[: 3 if training else 1]
    reserved = results[3:] if training else [mean, variance, *results[5:]]
    return c.node(c.data(shape), x, scale, *reserved, **attributes)[:3]


@makes("DepthToSpace SpaceToDepth")
def blocks(c):
    """TensorFlow's CPU kernels lack NCHW, which tests/unit/ops/compositions.c covers."""
    block, (n, h, w, depth) = c.integer(2, 3), c.shape(4, 4)
    packed, spread = [n, h, w, depth * block**2], [n, h * block, w * block, depth]
    return c.node(c.data(packed if c.op == "DepthToSpace" else spread), block_size=block)


@makes("ResizeNearestNeighbor ResizeBilinear ResizeBicubic", weight=4)
@makes("ResizeNearestNeighborGrad ResizeBilinearGrad ResizeBicubicGrad", weight=4)
def resize(c):
    old, new = ([c.integer(1, 14), c.integer(1, 14)] for _ in range(2))
    n, depth = c.integer(1, 2), c.integer(1, 3)
    grid = c.choice({}, {"align_corners": True}, {"half_pixel_centers": True})
    if not c.op.endswith("Grad"):
        return c.node(c.data([n, *old, depth]), c.ints(new), **grid)
    if "Nearest" in c.op:
        c.dtype = c.dtype if c.dtype.kind == "f" else np.dtype(np.float32)
        return c.node(c.data([n, *new, depth]), c.ints(old), **grid)
    return c.node(c.data([n, *new, depth], dtype=np.float32), c.data([n, *old, depth]), **grid)


@makes("LRN", weight=8)
def local_response(c):
    shape = [c.integer(1, 2), c.integer(1, 3), c.integer(1, 3), c.integer(1, 12)]
    options = {"bias": c.choice(1, 2.5), "alpha": c.choice(1, 0.1), "beta": c.choice(0.5, 0.75, 1)}
    return c.node(c.data(shape), depth_radius=c.integer(0, 5), **options)


@makes("Conv3D MaxPool3D AvgPool3D", weight=10)
def volumes(c):
    """The ops for their gradients come with TensorFlow's gradient nodes."""
    taps, strides = ([c.integer(1, 3) for _ in range(3)] for _ in range(2))
    padding, depth = c.choice("SAME", "VALID"), c.integer(1, 3)
    if c.op == "Conv3D" and padding == "SAME":
        # Where SAME leaves two places over, TensorFlow's float64 kernel skips the first, unlike its
        # float32 kernel and its documentation.
        strides = [min(stride, n + 1) for stride, n in zip(strides, taps, strict=True)]
    sides = [(1 if padding == "SAME" else n) + c.integer(0, 4) for n in taps]
    if c.op == "Conv3D" and c.dtype == np.float32:
        # With a side shorter than the filter, its oneDNN kernel can differ from its float64 one.
        sides = np.maximum(sides, taps).tolist()
    x = c.data([c.integer(1, 2), *sides, depth], -1, 1)
    attributes = {"strides": [1, *strides, 1], "padding": padding}
    if c.op == "Conv3D":
        return c.node(x, c.data([*taps, depth, c.integer(1, 3)], -1, 1), **attributes)
    return c.node(x, ksize=[1, *taps, 1], **attributes)
