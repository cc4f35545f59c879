"""Random choices for one case of one op, and the table of functions that make such cases."""

import functools
import inspect

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import kernels, op_def_registry

DTYPES = "float32 float64 int8 int16 int32 int64 uint8 bool complex64 complex128".split()  # noqa: SIM905
MAKERS = {}  # op -> (function, the attribute with its main dtype, its share of cases)


def makes(ops, dtype="T", weight=1):
    """Register a function that takes a Draw and adds a node of each of these ops in turn."""

    def register(function):
        MAKERS.update(dict.fromkeys(ops.split(), (function, dtype, weight)))
        return function

    return register


@functools.cache
def accepted_dtypes(op, attribute):
    """Those of our dtypes that TensorFlow's CPU kernels take for the attribute."""
    if attribute is None:
        return ["bool"]
    (declared,) = (a for a in op_def_registry.get(op).attr if a.name == attribute)
    everything = [tf.as_dtype(name).as_datatype_enum for name in DTYPES]
    served = set()
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            limits = [c.allowed_values.list.type for c in kernel.constraint if c.name == attribute]
            served.update(limits[0] if limits else everything)
    served &= set(declared.allowed_values.list.type or everything)
    return [name for name, number in zip(DTYPES, everything, strict=True) if number in served]


def add_node(op, *inputs, **attributes):
    function = getattr(tf.raw_ops, op)
    names = inspect.signature(function).parameters
    return function(**dict(zip(names, inputs, strict=False)), **attributes)


def shape_from(op, *arrays, **attributes):
    """The shape that TensorFlow infers for the op's result."""
    with tf.Graph().as_default():
        return add_node(op, *arrays, **attributes).shape.as_list()


class Draw:
    def __init__(self, rng, op, dtype):
        self.rng, self.op, self.dtype = rng, op, np.dtype(dtype)
        self.feeds = {}
        self.inputs = []
        self.differentiable = not any(word in op for word in ("Grad", "Backprop"))

    def node(self, *inputs, **attributes):
        return add_node(self.op, *inputs, **attributes)

    def integer(self, low, high):
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def dtype_for(self, attribute):
        return np.dtype(self.choice(*accepted_dtypes(self.op, attribute)))

    def length(self):
        return 0 if self.chance(0.04) else self.integer(1, 4)

    def shape(self, least=0, most=4):
        return [self.length() for _ in range(self.integer(least, most))]

    def stretchable(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.4):
            return list(shape)
        return [1 if self.chance(0.3) else n for n in shape[self.integer(0, len(shape)) :]]

    def signed(self, axis, rank):
        return axis - rank if self.chance(0.3) else axis

    def axis(self, rank):
        return self.signed(self.integer(0, rank - 1), rank)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.integer(0, rank)]
        return [self.signed(int(axis), rank) for axis in chosen]

    def array(self, shape, low=-3, high=3, dtype=None, extremes=False):
        """With `extremes`, integers may fill their range and floats may be 0, infinite or NaN."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            if extremes and self.chance():
                low, high = limits.min, limits.max
            low = max(int(np.ceil(low)) if isinstance(low, float) else low, limits.min)
            return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))
        values = np.array(self.rng.uniform(low, high, shape))
        if dtype.kind == "c":
            values = np.array(values + 1j * self.rng.uniform(-1, 1, shape))
        elif extremes and self.chance(0.3):
            self.differentiable = False
            odd = self.rng.choice([0, -0.0, 1, -1, 6, 0.5, 2.5, np.inf, -np.inf, np.nan], shape)
            values = np.where(self.rng.random(shape) < 0.5, odd, values)
        return values.astype(dtype)

    def tensor(self, array, fed=0.7, ranked=False):
        """A constant, or a placeholder that tells all, some or (unless `ranked`) no shape."""
        if self.chance(fed):
            partly = [None if self.chance() else n for n in array.shape]
            shape = self.choice(array.shape, partly, partly, partly if ranked else None)
            tensor = tf.placeholder(array.dtype, shape)
            self.feeds[tensor.op.name] = array
        else:
            tensor = tf.constant(array)
        self.inputs.append(tensor)
        return tensor

    def data(self, shape, *limits, ranked=False, **options):
        return self.tensor(self.array(shape, *limits, **options), ranked=ranked)

    def ints(self, values, dtype=np.int32):
        """Axes, sizes or indices. `dtype` may name the attribute that says which are allowed."""
        dtype = self.dtype_for(dtype) if isinstance(dtype, str) else dtype
        return self.tensor(np.array(values, dtype), fed=0.3)

    def indices(self, shape, low, end, dtype=np.int32):
        dtype = self.dtype_for(dtype) if isinstance(dtype, str) else dtype
        return self.data(shape, low, max(end - 1, low), dtype=dtype)
