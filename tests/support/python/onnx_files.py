"""Small ONNX files, written without the onnx package."""

import numpy as np

DTYPES = {"float32": 1, "int64": 7}


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Each field is its number and an int, a text or bytes."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts.append(varint(number << 3) + varint(value))
        else:
            data = value.encode() if isinstance(value, str) else value
            parts.append(varint(number << 3 | 2) + varint(len(data)) + data)
    return b"".join(parts)


def tensor(name, array, **external):
    head = [*((1, size) for size in array.shape), (2, DTYPES[array.dtype.name]), (8, name)]
    if not external:
        return message(*head, (9, array.tobytes()))
    return message(*head, *((13, message((1, k), (2, v))) for k, v in external.items()), (14, 1))


def value(name, shape, dtype=1):
    """A size of None is free."""
    dims = message(*((1, message((1, size)) if size else b"") for size in shape))
    return message((1, name), (2, message((1, message((1, dtype), (2, dims))))))


def node(op, inputs, output, **ints):
    attributes = [(5, message((1, key), (3, number), (20, 2))) for key, number in ints.items()]
    return message(*((1, name) for name in inputs), (2, output), (4, op), *attributes)


def graph(nodes, inputs, outputs, initializers=()):
    lists = {1: nodes, 5: initializers, 11: inputs, 12: outputs}
    return message(*((number, item) for number, items in lists.items() for item in items))


def loop(state, output, nodes, names, initializers=()):
    """As many turns as "n" says. The body takes `names`, and its nodes make "{output}_next"."""
    inputs = [message((1, name)) for name in names]
    body = graph(nodes, inputs, [inputs[1], message((1, f"{output}_next"))], initializers)
    attribute = message((1, "body"), (6, body), (20, 5))
    return node("Loop", ["n", "", state], output) + message((5, attribute))


def model(nodes, inputs, outputs, initializers=(), opset=17):
    main = graph(nodes, inputs, outputs, initializers)
    return message((1, 8), (7, main), (8, message((2, opset))))


WEIGHTS = np.arange(15, dtype="f4").reshape(5, 3) / 10 - 0.7


def classifier(batch=None, weights=None):
    """y = reshape(x, [batch, 5]) @ WEIGHTS, with names as PyTorch makes them up."""
    return model(
        [node("Reshape", ["x", "shape"], "/flat"), node("MatMul", ["/flat", "onnx::W"], "y")],
        [value("x", [batch, 5])],
        [value("y", [batch, 3])],
        [weights or tensor("onnx::W", WEIGHTS), tensor("shape", np.array([batch or -1, 5]))],
    )
