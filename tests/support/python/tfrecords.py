"""Writing TFRecord files of tf.train.Example, without TensorFlow."""

import struct


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def feature(value):
    items = [] if value is None else value if isinstance(value, list) else [value]
    if items and isinstance(items[0], float):
        return field(2, field(1, struct.pack(f"<{len(items)}f", *items)))
    if items and isinstance(items[0], int):
        return field(3, field(1, b"".join(map(varint, items))))
    texts = (item if isinstance(item, bytes) else item.encode() for item in items)
    return field(1, b"".join(field(1, text) for text in texts))


def masked_crc(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(content):
    length = struct.pack("<Q", len(content))
    return length + masked_crc(length) + content + masked_crc(content)


def example(row):
    entries = (field(1, name.encode()) + field(2, feature(value)) for name, value in row.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def records(*rows):
    return b"".join(framed(example(row)) for row in rows)
