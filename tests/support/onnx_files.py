# SPDX-License-Identifier: MIT
"""Writing ONNX files field by field, so that a test can also write one that is wrong."""

import struct

TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
TYPES |= {"float64": 11, "bfloat16": 16, "float8e5m2": 19, "int4": 22, None: 0}


class Graph(bytes):
    pass


class Tensor(bytes):
    pass


class Reference(str):
    """The name of an attribute of the node that calls a function."""


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Each field is its number and then its values: integers, floats, texts or bytes."""
    data = b""
    for number, *values in fields:
        for value in values:
            if isinstance(value, int):
                data += varint(number << 3) + varint(value)
            elif isinstance(value, float):
                data += varint(number << 3 | 5) + struct.pack("<f", value)
            else:
                text = value.encode() if isinstance(value, str) else value
                data += varint(number << 3 | 2) + varint(len(text)) + text
    return data


def raw_tensor(name, dtype, shape, *fields):
    return Tensor(message((1, *shape), (2, TYPES[dtype]), (8, name), *fields))


def tensor(name, array):
    return raw_tensor(name, array.dtype.name, array.shape, (9, array.tobytes()))


def external_tensor(name, dtype, shape, **entries):
    pairs = [message((1, key), (2, str(value))) for key, value in entries.items()]
    return raw_tensor(name, dtype, shape, (13, *pairs), (14, 1))


def attribute(name, value):
    if isinstance(value, Reference):
        return message((1, name), (21, value))
    if isinstance(value, list):
        kind, field = {float: (6, 7), int: (7, 8), str: (8, 9)}[type(value[0])]
        return message((1, name), (20, kind), (field, *value))
    kind = {float: 1, int: 2, str: 3, Tensor: 4, Graph: 5}[type(value)]
    return message((1, name), (20, kind), (kind + 1, value))


def node(text, **attributes):
    """`text` is such as "y z = domain.Operator a _ c", where "_" is an operand that is left out."""
    outputs, _, rest = text.partition(" = ")
    operator, *inputs = ["" if word == "_" else word for word in rest.split()]
    domain, _, name = operator.rpartition(".")
    listed = [attribute(*pair) for pair in attributes.items()]
    return message(
        (1, *inputs),
        (2, *(word.strip("_") and word for word in outputs.split())),
        (4, name),
        (5, *listed),
        (7, domain),
    )


def port(name, dtype=None, shape=None):
    dims = [message((1 if isinstance(dim, int) else 2, dim)) for dim in shape or ()]
    described = [] if shape is None else [(2, message((1, *dims)))]
    typed = [(2, message((1, message((1, TYPES[dtype]), *described))))] if dtype else []
    return message((1, name), *typed)


def graph(inputs, nodes, outputs, weights=()):
    """A text stands for a node without attributes, or for ports of any dtype and shape."""
    nodes = [node(each) if isinstance(each, str) else each for each in nodes]
    inputs, outputs = [
        map(port, ports.split()) if isinstance(ports, str) else ports for ports in (inputs, outputs)
    ]
    return Graph(message((1, *nodes), (5, *weights), (11, *inputs), (12, *outputs)))


def opsets(version):
    others = [message((1, domain), (2, 1)) for domain in ("com.microsoft", "local")]
    return message((2, version)), *others


def function(name, inputs, nodes, outputs, **defaults):
    listed = [attribute(*pair) for pair in defaults.items()]
    ports = (4, *inputs.split()), (5, *outputs.split())
    return message((1, name), *ports, (7, *nodes), (9, *opsets(18)), (10, "local"), (11, *listed))


def model(*parts, opset=18, functions=(), ir_version=10):
    """`parts` are those of graph()."""
    return message((1, ir_version), (7, graph(*parts)), (8, *opsets(opset)), (25, *functions))
