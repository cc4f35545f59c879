"""Variables and their initializers, as in rankflow/variables.h."""

import ctypes
from collections.abc import Iterable
from typing import Any

from numpy.typing import DTypeLike

from rankflow import _arguments
from rankflow._arguments import ShapeLike, real
from rankflow._library import function
from rankflow.graph import Handle, Operand, Value, as_list, build, get_default_graph, graph_of
from rankflow.ops import constant


class Initializer(ctypes.Structure):
    """rf_initializer: how get_variable() starts a variable."""

    _fields_ = [
        ("kind", ctypes.c_int),
        ("parameters", ctypes.c_double * 4),
        ("seed", ctypes.c_int64),
    ]


def _initializer(kind: str, *arguments: Any) -> Initializer:
    made: Initializer = function(f"rf_init_{kind}", Initializer, *map(type, arguments))(*arguments)
    return made


def constant_initializer(value: float = 0) -> Initializer:
    """Every element is `value`."""
    return _initializer("constant", real(value))


def random_uniform_initializer(
    minval: float = 0, maxval: float = 1, seed: int | None = None
) -> Initializer:
    """In [minval, maxval)."""
    return _initializer("uniform", real(minval), real(maxval), _arguments.seed(seed))


def random_normal_initializer(
    mean: float = 0, stddev: float = 1, seed: int | None = None
) -> Initializer:
    """Normally distributed."""
    return _initializer("normal", real(mean), real(stddev), _arguments.seed(seed))


def truncated_normal_initializer(
    mean: float = 0, stddev: float = 1, seed: int | None = None
) -> Initializer:
    """Normal, with values beyond two standard deviations drawn again."""
    return _initializer("truncated_normal", real(mean), real(stddev), _arguments.seed(seed))


def glorot_uniform_initializer(seed: int | None = None) -> Initializer:
    """Uniform, with the variance 2 / (fan in + fan out)."""
    return _initializer("glorot_uniform", _arguments.seed(seed))


def glorot_normal_initializer(seed: int | None = None) -> Initializer:
    """Truncated normal, with the variance 2 / (fan in + fan out)."""
    return _initializer("glorot_normal", _arguments.seed(seed))


def orthogonal_initializer(gain: float = 1, seed: int | None = None) -> Initializer:
    """A random orthogonal matrix, times `gain`."""
    return _initializer("orthogonal", real(gain), _arguments.seed(seed))


class Variable(Value):
    """A tensor that keeps its value between runs. A float is trained, unless `trainable` is false.

    Within a run, its reads and writes take place in the order in which they were built."""

    def __init__(
        self,
        initial_value: Operand,
        *,
        name: str = "Variable",
        dtype: DTypeLike = None,
        trainable: bool = True,
    ) -> None:
        initial = constant(initial_value, dtype)
        graph = initial.graph
        super().__init__(graph, graph._call("variable", Handle, _arguments.text(name), initial))
        if not trainable:
            build("freeze", self)

    @classmethod
    def _of(cls, value: Value) -> "Variable":
        variable = cls.__new__(cls)
        Value.__init__(variable, value.graph, value._handle)
        return variable

    def assign(self, value: Operand) -> Value:
        """A tensor whose run sets the variable, and gives its new value."""
        return build("assign", self, value)

    def assign_add(self, delta: Operand) -> Value:
        """Likewise, but adds."""
        return build("assign_add", self, delta)

    def assign_sub(self, delta: Operand) -> Value:
        """Likewise, but subtracts."""
        return build("assign_sub", self, delta)


def get_variable(
    name: str,
    shape: ShapeLike,
    dtype: DTypeLike = "float32",
    initializer: Initializer | None = None,
    trainable: bool = True,
) -> Variable:
    """Creates or finds a variable, as the variable_scope() says.

    By default a float starts from Glorot's uniform values, and any other from 0."""
    if initializer is None:
        is_float = _arguments.numpy_dtype(dtype).kind == "f"
        initializer = glorot_uniform_initializer() if is_float else constant_initializer()
    if not isinstance(initializer, Initializer):
        raise _arguments.wrong("an initializer, such as rf.constant_initializer(0)", initializer)
    given = _arguments.text(name), _arguments.dtype(dtype), _arguments.shape(shape), initializer
    variable = build("get_variable", then=given)
    return Variable._of(variable if trainable else build("freeze", variable))


def get_or_create_global_step() -> Variable:
    """The int64 scalar "global_step"."""
    return Variable._of(build("global_step"))


def _collection(name: bytes) -> list[Variable]:
    graph, count = get_default_graph(), ctypes.c_size_t()
    with graph._lock:
        found = graph._call("collection_get", ctypes.POINTER(Handle), name, ctypes.byref(count))
        handles = [Handle.from_buffer_copy(found[i]) for i in range(count.value)]
    return [Variable._of(Value(graph, handle)) for handle in handles]


def global_variables() -> list[Variable]:
    """All of the default graph's, with the optimizers' state."""
    return _collection(b"variables")


def trainable_variables() -> list[Variable]:
    """Those that Optimizer.minimize() trains by default."""
    return _collection(b"trainable_variables")


def variables_initializer(var_list: Iterable[Value]) -> Value:
    """A node that gives those variables their initial values."""
    listed = _arguments.items(var_list, "a list of variables")
    return graph_of(*listed)._build("variables_initializer", *as_list(listed))


def global_variables_initializer() -> Value:
    """The same for all variables so far, so build it after the optimizer's step."""
    return build("global_variables_initializer")
