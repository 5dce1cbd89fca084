"""Rewriting a graph into one that computes the same with fewer multiplications."""

import math
from typing import Any, TypeAlias

import numpy as np

from medda.models.runtime import Precision, openvino

Node: TypeAlias = Any  # OpenVINO has no types that could be imported ahead of `openvino()`.
Output: TypeAlias = Any

POINTS = (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)
"""Winograd's, beside infinity. They round less than 0, ±1 and ±2, and bf16 holds them exactly."""
PRODUCTS = len(POINTS) + 1
TILE = PRODUCTS - 2
"""Columns that so many products give, where three taps for each would take twice as many."""
TRANSFORM_COST = 2  # Of its multiplications, against a convolution's.
MOST_COST = 0.85  # Of the plain convolution's.
LEAST_CHANNELS, SHORTEST_LINE = 64, 16  # Fewer of them, or of tiles, leave registers empty.

_PLAIN = {"strides": [1, 1], "dilations": [1, 1], "pads_begin": [1, 1], "pads_end": [1, 1]}
_PIXELWISE = ("Add", "BatchNormInference", "Relu")
_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]

ops = openvino().opset13


def with_shortcuts(model: Any, precision: Precision) -> Any:
    """A copy, or None if it would gain too little. Shapes must be fixed, and weights constants."""
    model, maps = model.clone(), _Maps()
    nodes = model.get_ordered_ops()
    if precision == "f32" and not any(map(_suits_winograd, nodes)):  # The check would cost more.
        return None
    for node in nodes:
        if _takes_grey_as_colour(node):
            _fold_colours(node)
        elif _suits_winograd(node):
            maps.replace(node, _winograd(maps.table_of(node.input_value(0)), node, precision))
        elif node.get_type_name() in _PIXELWISE:
            maps.apply_to_tables(node)
    return model


def _takes_grey_as_colour(node: Node) -> bool:
    """Whether it convolves (grey − mean) / deviation, each of those being a colour's."""
    for kind in ("Convolution", "Divide", "Subtract"):
        if node.get_type_name() != kind or (values := _constant(node)) is None:
            return False
        if kind != "Convolution" and values.shape != (1, 3, 1, 1):
            return False
        node = (source := node.input_value(0)).get_node()
    return list(source.shape)[1:-2] == [1]


def _fold_colours(convolution: Node) -> None:
    """Into the grey and a channel of ones, which is zero in the padding. bf16 works in pairs."""
    divide = convolution.input_value(0).get_node()
    subtract = divide.input_value(0).get_node()
    weights, means = _constant(convolution) / _constant(divide), _constant(subtract)
    scale, shift = np.array([[1, 0], [-means.mean(), 1]], np.float32).reshape(2, 1, 2, 1, 1)
    channels = ops.add(ops.multiply(subtract.input_value(0), scale), shift)
    folded = np.stack([weights.sum(1), (weights * (means.mean() - means)).sum(1)], axis=1)
    convolution.set_arguments([channels, ops.constant(folded)])


class _Maps:
    """Feature maps as tables of pixels × channels, which they stay between two convolutions.

    Otherwise OpenVINO would move the channels to the front and back for each activation.
    """

    def __init__(self) -> None:
        self._tables: dict[Output, Output] = {}

    def table_of(self, maps: Output) -> Output:
        if maps not in self._tables:
            self._tables[maps] = _shaped(_turned(maps, _CHANNELS_LAST), -1, maps.shape[1]).output(0)
        return self._tables[maps]

    def replace(self, node: Node, table: Node) -> None:
        count, channels, rows, columns = node.shape
        maps = _turned(_shaped(table, count, rows, columns, channels), _CHANNELS_FIRST).output(0)
        node.output(0).replace(maps)
        self._tables[maps] = table.output(0)

    def apply_to_tables(self, node: Node) -> None:
        inputs = node.input_values()
        if not any(one in self._tables for one in inputs):
            return
        shape = list(node.shape)
        is_norm = node.get_type_name() == "BatchNormInference"
        maps, statistics = (inputs[:1], inputs[1:]) if is_norm else (inputs, [])
        if all(list(one.shape) in (shape, [1, shape[1], 1, 1]) for one in maps):
            factory = openvino().utils.node_factory.NodeFactory("opset13")
            tables = [*map(self.table_of, maps), *statistics]
            self.replace(node, factory.create(node.get_type_name(), tables, node.get_attributes()))


def _suits_winograd(node: Node) -> bool:
    if node.get_type_name() != "Convolution" or (weights := _constant(node)) is None:
        return False
    if weights.shape[2:] != (3, 3) or any(node.get_attributes()[k] != _PLAIN[k] for k in _PLAIN):
        return False
    (outputs, inputs), columns = weights.shape[:2], node.shape[3]
    products = PRODUCTS * math.ceil(columns / TILE)
    cost = products * (3 * inputs * outputs + TRANSFORM_COST * columns * (inputs + outputs))
    return bool(
        min(inputs, outputs) >= LEAST_CHANNELS and cost < MOST_COST * columns * weights.size
    )


def _winograd(table: Output, convolution: Node, precision: Precision) -> Node:
    """F(4, 3) along the rows (Lavin and Gray, 2016), and a plain convolution down the columns."""
    count, outputs, rows, columns = convolution.shape
    weights, tiles = _constant(convolution), math.ceil(columns / TILE)
    to_points, taps_to_points, to_columns = _transforms(columns)
    filters = (taps_to_points @ weights.reshape(-1, 3).T).reshape(PRODUCTS, outputs, -1, 1, 3)

    def rounded(values: np.ndarray) -> Node:
        """Left to itself, OpenVINO multiplies in float32 where a constant comes first."""
        constant = ops.constant(np.ascontiguousarray(values, np.float32), shared_memory=True)
        return ops.convert(constant, precision)

    def along_rows(matrix: np.ndarray, values: Node) -> Node:
        values = _shaped(values, count * rows, matrix.shape[1], -1)
        return ops.matmul(rounded(matrix), values, transpose_a=False, transpose_b=False)

    def down_columns(lines: Node, step: int) -> Node:
        """Each line holds its rows one after another, `step` tiles each."""
        lines = _shaped(lines, -1, 1, rows * step, PRODUCTS * weights.shape[1])
        maps, padding = _turned(lines, _CHANNELS_FIRST), [0, step]
        maps = ops.group_convolution(maps, rounded(filters), [1, 1], padding, padding, [1, step])
        return _turned(maps, _CHANNELS_LAST)

    points = along_rows(to_points, ops.convert(table, precision))
    if rows * tiles >= SHORTEST_LINE:
        products = down_columns(points, tiles)
    else:  # All the images make one line.
        side_by_side = _turned(_shaped(points, count, rows, -1), [1, 0, 2])
        products = down_columns(side_by_side, count * tiles)
        products = _turned(_shaped(products, rows, count, -1), [1, 0, 2])
    return ops.convert(_shaped(along_rows(to_columns, products), -1, outputs), "f32")


def _transforms(columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From a row to its tiles' points, from three taps to points, and from products to a row."""
    powers = np.vander(POINTS, PRODUCTS, increasing=True)
    of_taps, of_tile, of_all = (
        np.vstack([powers[:, :terms], np.eye(terms)[-1]]) for terms in (3, TILE, PRODUCTS)
    )
    interpolation = np.linalg.inv(of_all).T
    # So scaled, its entries are products of the points, with no fraction that bf16 would round.
    scales = np.r_[interpolation[:-1, -2], 1][:, None]
    starts = range(0, columns, TILE)
    padded_tiles = (np.eye(PRODUCTS, columns, start - 1) for start in starts)
    to_points = np.vstack([interpolation / scales @ tile for tile in padded_tiles])
    to_columns = np.kron(np.eye(len(starts)), of_tile.T)[:columns]
    return to_points, (of_taps * scales).astype(np.float32), to_columns


def _constant(node: Node) -> Any:
    """The values of its second input, or None if they are computed."""
    source = node.input_value(1).get_node()
    return source.data if source.get_type_name() == "Constant" else None


def _shaped(values: Node, *shape: int) -> Node:
    return ops.reshape(values, np.array(shape), special_zero=False)


def _turned(values: Node, axes: list[int]) -> Node:
    return ops.transpose(values, np.array(axes))
