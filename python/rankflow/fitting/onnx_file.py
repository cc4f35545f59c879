"""What rf.fit reads and changes in a model that PyTorch has exported."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper, numpy_helper


def _reads(node: Any) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


class OnnxFile:
    def __init__(self, model: Any) -> None:
        self._model, self._graph = model, model.graph
        stored = {tensor.name for tensor in self._graph.initializer}
        self.inputs = [value.name for value in self._graph.input if value.name not in stored]
        self._makers = {name: node for node in self._graph.node for name in node.output}
        self._dropouts = [node for node in self._graph.node if node.op_type == "Dropout"]

    def _scalar(self, name: str) -> float:
        node = self._makers[name]
        if node.op_type != "Constant":  # a cast of one
            return self._scalar(node.input[0])
        value = helper.get_attribute_value(node.attribute[0])
        return float(numpy_helper.to_array(value) if hasattr(value, "dims") else value)

    def _add_constant(self, name: str, value: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(value))
        self._graph.node.insert(0, helper.make_node("Constant", [], [name], name, value=tensor))
        return name

    def dropout_rates(self) -> list[float]:
        """Of the dropouts that drop. That of an attention has no mode, and does."""
        active = [node for node in self._dropouts if all(map(self._scalar, node.input[2:]))]
        return list(filter(None, (self._scalar(node.input[1]) for node in active)))

    def tensors_for(self, output: str) -> set[str]:
        """All that it is computed from."""
        needed = {output}
        for node in reversed(self._graph.node):
            if not needed.isdisjoint(node.output):
                needed.update(_reads(node))
        return needed

    def keep_modes(self) -> None:
        """The importer takes a file with no node in training mode for one that was exported to
        serve, and switches its batch norms on. A dropout that nothing reads tells it otherwise."""
        rate = self._add_constant("fit_rate", np.float32(0))
        mode = self._add_constant("fit_mode", True)
        self._graph.node.append(helper.make_node("Dropout", [rate, rate, mode], ["fit_marker"]))

    def remove_dropout(self) -> None:
        zero = self._add_constant("fit_no_dropout", np.float32(0))
        for node in self._dropouts:
            node.input[1] = zero

    def save(self, path: Path) -> Path:
        path.write_bytes(self._model.SerializeToString())
        return path
