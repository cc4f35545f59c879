"""Writes GraphDefs byte by byte, so that tests can make graphs that TensorFlow never would."""

import struct

import numpy as np

DTYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "complex128": 18,
}
LIST_FIELDS = {
    "float32": 5,
    "float64": 6,
    "complex64": 9,
    "int64": 10,
    "bool": 11,
    "complex128": 12,
}
INT_VAL = 7


class Attr(bytes):
    """An AttrValue that is encoded already."""


def varint(number):
    number %= 1 << 64
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out) + bytes([number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def shape_message(dims):
    return b"".join(field(2, field(1, size)) for size in dims)


def shape(*dims):
    return Attr(field(7, shape_message(dims)))


def dtype(name):
    return Attr(field(6, DTYPES.get(name, name)))


def tensor(name, dims, content=None, listed=()):
    """With its bytes, or with a list of its first elements."""
    message = field(1, DTYPES[name]) + field(2, shape_message(dims))
    if content is not None:
        message += field(4, content)
    elif np.dtype(name).kind in "fc":
        message += field(LIST_FIELDS[name], np.array(listed, name).tobytes())
    else:
        message += field(LIST_FIELDS.get(name, INT_VAL), b"".join(varint(int(v)) for v in listed))
    return Attr(field(8, message))


def attr_value(value):
    if isinstance(value, Attr):
        return value
    if isinstance(value, list):
        return field(1, b"".join(field(2 if isinstance(v, str) else 3, v) for v in value))
    if isinstance(value, float):
        return varint(4 << 3 | 5) + struct.pack("<f", value)
    return field({str: 2, int: 3, bool: 5}[type(value)], value)


def node(name, op, *inputs, device="", **attrs):
    message = field(1, name) + field(2, op) + b"".join(field(3, source) for source in inputs)
    message += field(4, device)
    for key, value in attrs.items():
        message += field(5, field(1, key) + field(2, attr_value(value)))
    return field(1, message)


def constant(name, value, kind="float32", **more):
    array = np.asarray(value, kind)
    value = tensor(kind, array.shape, array.tobytes())
    return node(name, "Const", dtype=dtype(kind), value=value, **more)


def placeholder(name, kind, *dims):
    return node(name, "Placeholder", dtype=dtype(kind), shape=shape(*dims))


def variable(name, value, kind="float32", resource=False, **more):
    """The nodes NAME, NAME/Assign and NAME/read."""
    typed = {"dtype": dtype(kind)}
    ops = ("VariableV2", "Assign", "Identity")
    if resource:
        ops = ("VarHandleOp", "AssignVariableOp", "ReadVariableOp")
    uses = typed if resource else {}
    return (
        node(name, ops[0], shape=shape(*np.shape(value)), **typed, **more)
        + constant(f"{name}/start", value, kind)
        + node(f"{name}/Assign", ops[1], name, f"{name}/start", **uses)
        + node(f"{name}/read", ops[2], name, **uses)
    )


def graph(*nodes):
    return b"".join(nodes) + field(4, field(1, 2129))
