"""The nodes of one run, which can be rewritten without touching the script's graph."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf

ONCE_ATTR = "_rf_once"  # on a write that all workers reach together; rankflow's own mark
MEAN_ATTR = "_rf_mean"  # on an identity that stands for the workers' mean: its place in a step
WORKERS_ATTR = "_rf_workers"  # on a synchronous update: the number of workers that it expects

VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
PLACEHOLDERS = {"Placeholder", "PlaceholderV2"}
BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
CALLS = BRANCHES | {"While", "StatelessWhile", "PartitionedCall", "StatefulPartitionedCall"}

# These may hold or do arithmetic, so they are rankflow's whatever their dtypes.
_NEVER_ON_HOST = re.compile(
    "TensorArray|TensorList|Stack|.*Accumulator"
    "|(Ref)?(Assert|Switch|Merge|Enter|Exit|NextIteration)$"
)
# Besides these, the host has all ops on strings, and on resources that are no numeric variables.
_ON_HOST = re.compile(
    ".*Dataset|(Eager)?PyFunc|Print$|RandomShuffle$|Timestamp$|(Ordered)?(Map)?(Stage|Unstage)"
)
_WRITES_BY_HANDLE = re.compile("Assign|Resource(Apply|SparseApply|Scatter|StridedSliceAssign)")
_PASSES_REF_ON = re.compile("Ref|IsVariableInitialized")


def node_name(tensor: str) -> str:
    return tensor.partition(":")[0]


def is_handle(dtype: Any) -> bool:
    """Whether such a tensor means something only within one session's run."""
    return dtype.base_dtype in (tf.resource, tf.variant)


def runs_on_host(op: Any) -> bool:
    """Whether the op is TensorFlow's to run. Any other is rankflow's, even one that it lacks."""
    if op.type in CALLS or _NEVER_ON_HOST.match(op.type) or op.graph._is_function(op.type):
        return False
    if op.type == "VarHandleOp":
        return bool(op.get_attr("dtype") == tf.string)
    if _ON_HOST.match(op.type):
        return True
    if any(x.dtype.base_dtype == tf.string for x in (*op.inputs, *op.outputs)):
        return True
    handles = [x for x in op.inputs if is_handle(x.dtype)]
    if handles:
        return any(runs_on_host(x.op) for x in handles)
    return any(x.dtype == tf.resource for x in op.outputs)


@dataclass(eq=False)
class Node:
    """Tensors go by their names, such as "add:0"."""

    definition: Any  # a NodeDef, whose inputs are ignored
    position: int  # in the script's graph, of the op that it came from
    inputs: list[str]
    controls: list[str] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)  # each has a dtype and a shape
    by_reference: list[str] = field(default_factory=list)  # the inputs that are refs to it
    on_host: bool = False
    writes: bool = False  # a variable of rankflow's, or may
    is_shared: bool = False  # it has no effect and waits for nothing, so any stage may have a copy
    tied_to: list[str] = field(default_factory=list)  # nodes that must be in its stage

    def __post_init__(self) -> None:
        self.name: str = self.definition.name
        self.op: str = self.definition.op

    @classmethod
    def of(cls, op: Any) -> Node:
        inputs = list(op.inputs)
        types = zip(inputs, op._input_types, strict=True)
        node = cls(
            op.node_def,
            op._id,
            [x.name for x in inputs],
            [other.name for other in op.control_inputs],
            list(op.outputs),
            [x.name for x, dtype in types if dtype._is_ref_dtype],
            runs_on_host(op),
        )
        node.writes = not node.on_host and bool(
            (node.by_reference and not _PASSES_REF_ON.match(op.type))
            or _WRITES_BY_HANDLE.match(op.type)
            or (op.type in CALLS and any(x.dtype == tf.resource for x in inputs))
        )
        # A ref variable's `read` is an alias: its readers see the variable as it is at their turn.
        is_alias = op.type == "Identity" and inputs[0].op.type in VARIABLES and not node.on_host
        makes_handle = not inputs and any(is_handle(x.dtype) for x in op.outputs)
        node.is_shared = not node.controls and (
            op.type == "Const" or op.type in VARIABLES or is_alias or makes_handle
        )
        return node

    def part(self, suffix: str, op: str, *inputs: str, like: Any = None, **attrs: Any) -> Node:
        """A node of rankflow's beside this one. `like` has its output's dtype and shape."""
        definition = tf.NodeDef(name=self.name + suffix, op=op, attr=attrs)
        if not self.on_host:
            definition.device = self.definition.device
            if "_class" in self.definition.attr:
                definition.attr["_class"].CopyFrom(self.definition.attr["_class"])
        return Node(definition, self.position, list(inputs), outputs=[like])

    def constant(self, suffix: str, value: Any, dtype: Any) -> Node:
        node = self.part(
            suffix,
            "Const",
            like=tf.TensorSpec(None, dtype),
            dtype=tf.AttrValue(type=dtype.as_datatype_enum),
            value=tf.AttrValue(tensor=tf.make_tensor_proto(value, dtype)),
        )
        node.is_shared = True
        return node

    @property
    def output(self) -> str:
        return f"{self.name}:0"

    @property
    def sources(self) -> list[str]:
        """The names of the nodes that it waits for, or would if nothing were fed."""
        return [*map(node_name, self.inputs), *self.controls]


def functions_of(graph: Any, definitions: Any) -> list[Any]:
    """The FunctionDefs that those NodeDefs call, however indirectly."""
    found: dict[str, Any] = {}
    pending = list(definitions)
    while pending:
        definition = pending.pop()
        names = [definition.op]
        for value in definition.attr.values():
            names += [function.name for function in (value.func, *value.list.func)]
        for name in names:
            if name and name not in found and graph._is_function(name):
                found[name] = graph._get_function(name).cached_definition
                pending += found[name].node_def
    return list(found.values())
