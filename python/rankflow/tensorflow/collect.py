"""Finds the nodes that a run needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from rankflow.tensorflow import rewrites
from rankflow.tensorflow.errors import refusal
from rankflow.tensorflow.gradients import Backprop, backprop_of
from rankflow.tensorflow.nodes import PLACEHOLDERS, Node, node_name


class Needs:
    """`nodes` by name, each after its inputs unless those close a loop; and `fetches` among them.

    An input that is in `fed` has no node, unless something else needs that."""

    def __init__(
        self, graph: Any, fetches: Sequence[str], targets: Sequence[str], fed: Iterable[str]
    ) -> None:
        self.graph = graph
        self.fed = set(fed)
        self.nodes: dict[str, Node] = {}
        self._pending: list[Node] = []
        self._gradients: dict[Backprop, Node] = {}
        self._replaced: dict[str, str] = {}
        self.fetches = [self._need_tensor(name) for name in fetches]
        for name in targets:
            self._need_node(name)
        while self._pending:
            node = self._pending.pop()
            node.inputs[:] = [self._need_tensor(name) for name in node.inputs]
            node.controls = [name for name in node.controls if self._need_node(name)]
        for backprop, node in self._gradients.items():
            self._finish_gradients(backprop, node)
        self._sort()

    def describe(self, tensor: str) -> Any:
        """Something with that tensor's dtype and shape."""
        if tensor in self.fed:
            return self.graph.get_tensor_by_name(tensor)
        name, _, index = tensor.partition(":")
        return self.nodes[name].outputs[int(index)]

    def sources(self, node: Node) -> list[Node]:
        """The nodes that it waits for."""
        names = [node_name(name) for name in node.inputs if name not in self.fed] + node.controls
        return [self.nodes[name] for name in names]

    def _add(self, nodes: list[Node]) -> None:
        self.nodes.update((node.name, node) for node in nodes)
        self._pending += nodes

    def _need_node(self, name: str) -> bool:
        """Returns False for a placeholder that is fed, which leaves nothing to wait for."""
        if name in self.nodes:
            return True
        op = self.graph.get_operation_by_name(name)
        if op.type.startswith("Placeholder") and op.outputs[0].name in self.fed:
            return False
        if op.type in PLACEHOLDERS:
            x = op.outputs[0]
            message = (
                f"You must feed a value for placeholder tensor '{name}' with dtype {x.dtype.name} "
                f"and shape {x.shape}\n\t [[{{{{node {name}}}}}]]"
            )
            raise tf.errors.InvalidArgumentError(None, None, message)
        self._add(rewrites.nodes_for(op))
        return True

    def _need_tensor(self, name: str) -> str:
        """Returns the tensor that stands for it."""
        if name in self.fed:
            return name
        backprop = backprop_of(self.graph, name)
        if backprop:
            if name not in self._replaced:
                self._replaced[name] = self._add_gradient(backprop, name)
            return self._replaced[name]
        if gated := rewrites.behind_gate(self.graph, name):
            return self._need_tensor(gated)
        self._need_node(node_name(name))
        return name

    def _add_gradient(self, backprop: Backprop, gradient: str) -> str:
        if backprop not in self._gradients:
            nodes = backprop.start()
            self._gradients[backprop] = nodes[-1]
            self._add(nodes)
        node = self._gradients[backprop]
        node.inputs.append(self._need_tensor(backprop.subjects[gradient].name))
        node.outputs.append(self.graph.get_tensor_by_name(gradient))
        return f"{node.name}:{len(node.outputs) - 1}"

    def _finish_gradients(self, backprop: Backprop, node: Node) -> None:
        # TensorFlow's gradient would pass through a fed tensor, and on to what it is made of.
        for op in backprop.ops:
            for x in op.outputs if op.inputs else ():
                if x.name in self.fed and x.name not in node.inputs:
                    message = f'"{x.name}" is fed, so no gradient of a loop or an If can pass it'
                    raise refusal(message, op.name)
        node.tied_to = [name for name in node.tied_to if name in self.nodes]

        # The importer lets the readers of a variable's read take the variable itself, and the read
        # would then have no gradient. So it gets a second node, which they cannot skip.
        for name in node.inputs[1:]:
            read = self.nodes[node_name(name)] if name not in self.fed else None
            if read and (read.op == "ReadVariableOp" or (read.op == "Identity" and read.is_shared)):
                first = read.part("/_read", read.op, *read.inputs, like=read.outputs[0])
                first.controls, first.is_shared = read.controls, read.is_shared
                second = read.part("", "Identity", first.output, like=read.outputs[0])
                self.nodes.update({first.name: first, second.name: second})

    def _sort(self) -> None:
        order: dict[str, Node] = {}
        for last in self.nodes.values():
            stack = [last]
            while stack:
                waited_for = [
                    source
                    for source in (self.sources(stack[-1]) if stack[-1].name not in order else ())
                    if source.name not in order and not source.op.endswith("NextIteration")
                ]
                if waited_for:
                    stack += waited_for
                else:
                    node = stack.pop()
                    order.setdefault(node.name, node)
        self.nodes = order
