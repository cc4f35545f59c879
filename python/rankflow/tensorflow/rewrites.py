"""Ops of the script's graph that rankflow takes in another form."""

from __future__ import annotations

import re
from typing import Any

import tensorflow.compat.v1 as tf

from rankflow.tensorflow.errors import LIMIT_REACHED
from rankflow.tensorflow.nodes import MEAN_ATTR, Node, runs_on_host

_GATE = re.compile(r"_grad(_\d+)?/tuple/control_dependency(_\d+)?:0$")


def _assertion(node: Node, op: Any) -> list[Node]:
    """rankflow's message has only the constant texts, so the other data need not be computed."""
    texts = [
        node.constant(f"/_text_{i}", tf.make_ndarray(x.op.get_attr("value")), tf.string)
        if x.op.type == "Const" and x.dtype == tf.string
        else node.constant(f"/_text_{i}", "...", tf.string)
        for i, x in enumerate(op.inputs[1:])
    ]
    node.inputs[1:] = [text.output for text in texts]
    return [*texts, node]


def _count_up_to(node: Node, op: Any) -> list[Node]:
    like, limit = op.outputs[0], op.get_attr("limit")
    count = node.part("/_count", "ReadVariableOp", node.inputs[0], like=like)
    most = node.constant("/_limit", limit, like.dtype)
    is_below = node.part("/_is_below", "Less", count.output, most.output)
    text = node.constant("/_text", f"{LIMIT_REACHED} {limit}", tf.string)
    check = node.part("/_check", "Assert", is_below.output, text.output)
    one = node.constant("/_one", 1, like.dtype)
    add = node.part("/_add", "AssignAddVariableOp", node.inputs[0], one.output)
    result = node.part("", "Identity", count.output, like=like)
    count.controls, add.controls, result.controls = node.controls, [check.name], [add.name]
    count.by_reference = add.by_reference = node.by_reference
    add.writes = True
    add.tied_to = [count.name, is_below.name, check.name]  # so no other thread comes between
    return [count, most, is_below, text, check, one, add, result]


def _workers_mean(node: Node) -> list[Node]:
    weight = node.constant("/_weight", 1, tf.float64)
    op = "RfReplicaMean" if len(node.inputs) == 1 else "RfReplicaSparseMean"
    mean = node.part("", op, *node.inputs, weight.output)
    mean.definition.attr[MEAN_ATTR].CopyFrom(node.definition.attr[MEAN_ATTR])
    mean.controls, mean.outputs = node.controls, node.outputs
    return [weight, mean]


def _has_no_back_prop(exit_op: Any) -> bool:
    loop = exit_op.inputs[0].op._control_flow_context
    return bool(loop and not loop.back_prop)


def _exit_without_gradient(node: Node) -> list[Node]:
    """Only the loop's Python object knows of `back_prop=False`, so rankflow must be told."""
    like = node.outputs[0]
    leave = node.part("/_exit", node.op, *node.inputs, like=like, **node.definition.attr)
    leave.controls = node.controls
    return [leave, node.part("", "StopGradient", leave.output, like=like)]


def behind_gate(graph: Any, tensor: str) -> str | None:
    """What the tensor passes on, if it is a gradient that minimize() holds back for nothing.

    TensorFlow has each wait for the op's other gradients, lest an update come before their reads.
    Here reads come first anyway, and waiting would compute the gradient of the data as well."""
    op = graph.get_tensor_by_name(tensor).op if _GATE.search(tensor) else None
    if not op or op.type != "Identity" or [c.type for c in op.control_inputs] != ["NoOp"]:
        return None
    others = op.control_inputs[0].control_inputs
    if any(other.type == "NoOp" or other._is_stateful or runs_on_host(other) for other in others):
        return None
    return str(op.inputs[0].name)


def nodes_for(op: Any) -> list[Node]:
    """What stands for the op. One of them has its name."""
    node = Node.of(op)
    if op.type == "Assert":
        return _assertion(node, op)
    if op.type in ("CountUpTo", "ResourceCountUpTo"):
        return _count_up_to(node, op)
    if op.type == "Exit" and op.outputs[0].dtype.is_floating and _has_no_back_prop(op):
        return _exit_without_gradient(node)
    if MEAN_ATTR in node.definition.attr:
        return _workers_mean(node)
    return [node]
