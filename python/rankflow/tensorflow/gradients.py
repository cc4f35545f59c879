"""Gradients through loops and conditionals, which rankflow makes itself.

TensorFlow's own use stacks that grow, and no plan can hold those. It still builds them, so that the
script's graph, and with it every op's seed, stays as it would be. Meanwhile we note which tensor is
the gradient of which. A run that needs one of them gets a node RfGradients in its place."""

from __future__ import annotations

import functools
import inspect
import threading
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import gradients_util

from rankflow.tensorflow.nodes import BRANCHES, CALLS, Node, functions_of

_BACKPROPS = "_rankflow_backprops"  # an attribute of the graph, since they keep that alive
_FLOW = BRANCHES | {"While", "StatelessWhile", "Exit"}
_NOT_DIFFERENTIABLE = ("TensorArray", "Exit", "Enter", "Merge", "Switch")  # for rankflow


@dataclass(eq=False)
class Backprop:
    """One call of tf.gradients."""

    position: int
    ys: list[Any] = field(default_factory=list)
    grad_ys: list[Any] = field(default_factory=list)
    ops: list[Any] = field(default_factory=list)  # that it went through
    has_met_flow: bool = False
    subjects: dict[str, Any] = field(default_factory=dict)  # by gradient, from that point on

    def start(self) -> list[Node]:
        """Nodes that end in an RfGradients of the sum of y * grad_y, which has no xs yet."""
        name = f"{self.grad_ys[0].op.name}/RfGradients"
        gradients = Node(tf.NodeDef(name=name, op="RfGradients"), self.position, [])
        flat = gradients.constant("/flat", [-1], tf.int32)
        axis = gradients.constant("/axis", 0, tf.int32)
        nodes, terms = [flat, axis], []
        for i, (y, grad_y) in enumerate(zip(self.ys, self.grad_ys, strict=True)):
            weight = gradients.part(f"/weight_{i}", "StopGradient", grad_y.name)
            product = gradients.part(f"/product_{i}", "Mul", y.name, weight.output)
            term = gradients.part(f"/term_{i}", "Reshape", product.output, flat.output)
            nodes += weight, product, term
            terms.append(term.output)
        if len(terms) > 1:
            nodes.append(gradients.part("/terms", "ConcatV2", *terms, axis.output))
        gradients.inputs = [nodes[-1].output]
        gradients.tied_to = [node.name for node in nodes] + [op.name for op in self.ops]
        return [*nodes, gradients]


def backprop_of(graph: Any, gradient: str) -> Backprop | None:
    """The call that made that tensor, if rankflow must make it anew."""
    found: Backprop | None = getattr(graph, _BACKPROPS, {}).get(gradient)
    return found


# ---- Listening to TensorFlow ----


class _Calls(threading.local):
    def __init__(self) -> None:
        self.stack: list[Backprop] = []


def _is_flow(op: Any) -> bool:
    if op.type in _FLOW or op.type not in CALLS:
        return op.type in _FLOW
    functions = functions_of(op.graph, [op.node_def])
    return any(node.op in _FLOW for function in functions for node in function.node_def)


def _note(call: Backprop, op: Any, gradients: list[Any]) -> None:
    call.ops.append(op)
    is_outside = op._control_flow_context is None
    if call.has_met_flow and is_outside and not op.type.startswith(_NOT_DIFFERENTIABLE):
        for subject, gradient in zip(op.outputs, gradients, strict=True):
            is_number = subject.dtype.is_floating or op.type == "VarHandleOp"
            if is_number and isinstance(gradient, tf.Tensor) and gradient.op._id > call.position:
                call.subjects[gradient.name] = subject
    call.has_met_flow = call.has_met_flow or _is_flow(op)


def start_recording() -> None:
    calls = _Calls()
    differentiate = gradients_util._GradientsHelper
    default_grad_ys = gradients_util._DefaultGradYs
    aggregate = gradients_util._AggregatedGrads

    @functools.wraps(differentiate)
    def record_call(*arguments: Any, **keywords: Any) -> Any:
        call = Backprop(0)
        calls.stack.append(call)
        try:
            gradients = differentiate(*arguments, **keywords)
        finally:
            calls.stack.pop()
        # rankflow could not honour these, so a run will name the op of TensorFlow's that it lacks.
        given = inspect.signature(differentiate).bind(*arguments, **keywords).arguments
        is_dense = all(isinstance(x, tf.Tensor) for x in call.ys + call.grad_ys)
        if call.subjects and is_dense and given.get("stop_gradients") is None:
            graph = call.ys[0].graph
            known = getattr(graph, _BACKPROPS, {})
            setattr(graph, _BACKPROPS, known | dict.fromkeys(call.subjects, call))
        return gradients

    def record_ys(grad_ys: Any, ys: Any, *arguments: Any, **keywords: Any) -> Any:
        call = calls.stack[-1]
        call.ys, call.grad_ys = ys, default_grad_ys(grad_ys, ys, *arguments, **keywords)
        seeds = (x.op._id for x in call.grad_ys if x is not None)
        call.position = max(seeds, default=0)  # what a later op gives, rankflow may make anew
        return call.grad_ys

    def record_op(grads: Any, op: Any, *arguments: Any, **keywords: Any) -> Any:
        gradients = aggregate(grads, op, *arguments, **keywords)
        _note(calls.stack[-1], op, gradients)
        return gradients

    gradients_util._GradientsHelper = record_call
    gradients_util._DefaultGradYs = record_ys
    gradients_util._AggregatedGrads = record_op
