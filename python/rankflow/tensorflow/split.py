"""Cuts a run into stages that take turns: even ones on the host, and odd ones in rankflow.

Each node runs once, in one stage, and later stages are fed what they need of it. Only nodes without
effect are shared. A control input in an earlier stage is met by the order of the stages, and that
is also how the host meets its own, since its graph has none. Nodes run as early as they can, but
writes as late, so a node that waits for no write sees a variable as it was before the run."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import tensorflow.compat.v1 as tf

from rankflow.tensorflow.collect import Needs
from rankflow.tensorflow.errors import refusal
from rankflow.tensorflow.nodes import MEAN_ATTR, Node, is_handle, node_name


@dataclass
class Stage:
    """`inputs` are fed, by the script or from earlier stages, and `outputs` are fetched."""

    on_host: bool
    nodes: dict[str, Node] = field(default_factory=dict)  # with the shared ones that it needs
    inputs: dict[str, None] = field(default_factory=dict)  # as ordered sets
    outputs: dict[str, None] = field(default_factory=dict)


def _read_variables_for_host(needs: Needs) -> None:
    """Gives each host op a read of its own, after the writes that the op waits for."""
    follows_write: set[Node] = set()
    nodes: dict[str, Node] = {}
    for node in needs.nodes.values():
        writes = [source for source in needs.sources(node) if source in follows_write]
        if writes or node.writes:
            follows_write.add(node)
        for i, name in enumerate(node.inputs if node.on_host else ()):
            source = needs.nodes[node_name(name)] if name not in needs.fed else None
            if source and source.is_shared and not source.on_host and source.op != "Const":
                like = needs.describe(name)
                if is_handle(like.dtype):
                    raise _crossing(needs, source, node)
                read = node.part(f"/_read_{i}", "Identity", name, like=like)
                read.controls = [write.name for write in writes]
                nodes[read.name], node.inputs[i] = read, read.output
        nodes[node.name] = node
    needs.nodes = nodes


def _in_loops_or_branches(needs: Needs) -> set[Node]:
    """Of TensorFlow 1's form: the nodes whose results a run may have many of, or none."""
    depths: dict[Node, int] = {}
    for node in needs.nodes.values():
        sources = needs.sources(node)
        op, before = node.op.removeprefix("Ref"), {source.op for source in sources}
        is_of_loop = bool(before & {"LoopCond", "NextIteration", "RefNextIteration"})
        enters = op == "Enter" or (op == "Switch" and not is_of_loop)
        leaves = op == "Exit" or (op == "Merge" and not is_of_loop)
        depth = max((depths.get(source, 0) for source in sources), default=0)
        depths[node] = max(depth + enters - leaves, 0)
    return {node for node, depth in depths.items() if depth}


def _crossing(needs: Needs, one: Node, other: Node) -> Any:
    host, ours = (one, other) if one.on_host else (other, one)
    return refusal(
        f'"{host.name}" ({host.op}) runs in TensorFlow, and "{ours.name}" ({ours.op}) in rankflow. '
        "Only numbers can pass between the two, and not within a loop, a conditional, or what a "
        "gradient of either goes through",
        host.name,
    )


class _Schedule:
    """Numbers the stage of each node that is not shared."""

    def __init__(self, needs: Needs) -> None:
        self._nodes = [node for node in needs.nodes.values() if not node.is_shared]
        # By node: the others that must be at least so many stages later, or earlier.
        self._later: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        self._earlier: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        self._most = 2 * sum(node.on_host for node in self._nodes) + 1
        inside = _in_loops_or_branches(needs)
        for node in self._nodes:
            self._constrain(needs, node, inside)

        self.numbers = {node: int(not node.on_host) for node in self._nodes}
        self._push_later(self._nodes)
        self.last_odd = max((n for n in self.numbers.values() if n % 2), default=1)
        latest = self._latest()
        writes = [node for node in self._nodes if node.writes or MEAN_ATTR in node.definition.attr]
        self.numbers.update((node, latest[node]) for node in writes)
        self._push_later(writes)

    def _order(self, first: Node, second: Node, gap: int) -> None:
        self._later[first].append((second, gap))
        self._earlier[second].append((first, gap))

    def _constrain(self, needs: Needs, node: Node, inside: set[Node]) -> None:
        tied = [needs.nodes[name] for name in node.tied_to]
        tied += [source for source in needs.sources(node) if source in inside]
        for name in (name for name in node.inputs if name not in needs.fed):
            source, like = needs.nodes[node_name(name)], needs.describe(name)
            is_text = source.on_host and not node.on_host and like.dtype.base_dtype == tf.string
            if is_text or name in node.by_reference or (like is not None and is_handle(like.dtype)):
                tied.append(source)
            if not source.is_shared:
                self._order(source, node, int(source.on_host != node.on_host))
        for source in (needs.nodes[name] for name in node.controls):
            if not source.is_shared:
                self._order(source, node, 1 if source.on_host != node.on_host else 2 * node.on_host)
        for other in tied:
            if other.on_host != node.on_host:
                raise _crossing(needs, node, other)
            if not other.is_shared:
                self._order(node, other, 0)
                self._order(other, node, 0)

    def _push_later(self, nodes: list[Node]) -> None:
        pending = nodes[::-1]
        while pending:
            node = pending.pop()
            for other, gap in self._later[node]:
                if self.numbers[other] >= self.numbers[node] + gap:
                    continue
                self.numbers[other] = self.numbers[node] + gap
                pending.append(other)
                if other.on_host and self.numbers[other] > self._most:
                    raise refusal(
                        f'"{other.name}" ({other.op}) runs in TensorFlow, and would have to do so '
                        "in the middle of what is one piece of work, such as a loop's gradient",
                        other.name,
                    )

    def _latest(self) -> dict[Node, int]:
        """The last stage that each node could have, without adding one for rankflow."""
        end = 2 * self._most + 2
        latest = {node: end if node.on_host else self.last_odd for node in self._nodes}
        pending = list(self._nodes)
        while pending:
            node = pending.pop()
            for other, gap in self._earlier[node]:
                if latest[other] > latest[node] - gap:
                    latest[other] = latest[node] - gap
                    pending.append(other)
        return latest


def split(needs: Needs) -> list[Stage]:
    """The stages that have something to do, in order."""
    _read_variables_for_host(needs)
    schedule = _Schedule(needs)
    stages = {n: Stage(on_host=n % 2 == 0) for n in (0, schedule.last_odd)}
    stages |= {n: Stage(on_host=n % 2 == 0) for n in schedule.numbers.values()}

    def take(stage: Stage, tensor: str) -> None:
        source = needs.nodes[node_name(tensor)] if tensor not in needs.fed else None
        if source and source.is_shared:
            add(stage, source)
        elif not source:
            stage.inputs[tensor] = None
        elif (maker := stages[schedule.numbers[source]]) is not stage:
            stage.inputs[tensor] = maker.outputs[tensor] = None

    def add(stage: Stage, node: Node) -> None:
        stage.nodes[node.name] = node
        for tensor in node.inputs:
            take(stage, tensor)

    for node, number in schedule.numbers.items():
        add(stages[number], node)
    for tensor in (tensor for tensor in needs.fetches if tensor not in needs.fed):
        node = needs.nodes[node_name(tensor)]
        stage = stages[schedule.numbers.get(node, 0 if node.on_host else schedule.last_odd)]
        add(stage, node)
        stage.outputs[tensor] = None
    in_order = (stages[number] for number in sorted(stages))
    return [stage for stage in in_order if any(n.op != "NoOp" for n in stage.nodes.values())]
