"""Builds an ONNX graph node by node, and keeps track of the columns that flow through it."""

from collections.abc import Iterable, Sequence
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper
from scipy.sparse import issparse

from ...kernels._runtime import Array

ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 17, ML_DOMAIN: 3}
TEXT = np.dtype(object)
# ONNX has no missing text, so a missing cell is served as this word.
MISSING_TEXT = "nan"
_IR_VERSION = 8
_LOG_ONLY_FATAL = 4  # ONNX Runtime would print each error as well as raise it


class Block(NamedTuple):
    """A matrix in the graph. A table is a list of blocks, side by side."""

    name: str
    dtype: np.dtype[Any]
    width: int
    # What scikit-learn sees where the graph sees NaN or MISSING_TEXT. It tells None from NaN.
    missing_value: Any = np.nan


class Output(NamedTuple):
    """A tensor that a model returns."""

    name: str
    dtype: np.dtype[Any]
    shape: list[int | None]


class Graph:
    """Collects nodes and constants, and gives each tensor a name of its own."""

    def __init__(self, inputs: Sequence[Block]) -> None:
        self._inputs = inputs
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._opsets = dict(OPSETS)
        self._numbers = count()
        # The inputs are named by the user. No other name may begin as one of theirs does.
        self._prefix = "fastml_"
        while any(block.name.startswith(self._prefix) for block in inputs):
            self._prefix += "_"

    def _new_name(self, hint: str) -> str:
        return f"{self._prefix}{next(self._numbers)}_{hint}"

    def constant(self, values: Any, dtype: DTypeLike | None = None) -> str:
        """Add a constant tensor, and return its name."""
        name = self._new_name("constant")
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, operator: str, *inputs: str, hint: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its output. Errors at run time show the `hint`."""
        name = self._new_name(hint or operator)
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        """Convert a tensor to a dtype."""
        return self.add("Cast", tensor, to=_onnx_type(dtype))

    def matrix(self, blocks: Sequence[Block], dtype: DTypeLike) -> Block:
        """Join a table into one block."""
        dtype = np.dtype(dtype)
        names = [
            block.name if block.dtype == dtype else self.cast(block.name, dtype) for block in blocks
        ]
        width = sum(block.width for block in blocks)
        if len(names) == 1:
            return Block(names[0], dtype, width)
        return Block(self.add("Concat", *names, axis=1), dtype, width)

    def select(self, blocks: Sequence[Block], positions: Iterable[int]) -> list[Block]:
        """Return a table of some of a table's columns, in the given order."""
        widths = [block.width for block in blocks]
        starts = np.cumsum([0, *widths])
        block_numbers = np.repeat(np.arange(len(blocks)), widths)
        selected = []
        for number, run in groupby(positions, block_numbers.__getitem__):
            block = blocks[number]
            columns = [position - starts[number] for position in run]
            if columns != list(range(block.width)):
                name = self.add("Gather", block.name, self.constant(columns, np.int64), axis=1)
                block = block._replace(name=name, width=len(columns))
            selected.append(block)
        return selected

    def position_among(self, block: Block, keys: Array) -> str:
        """Return each cell's position among the `keys`, or ``len(keys)`` if it is not there."""
        attributes: dict[str, Any] = {
            "values_int64s": list(range(len(keys))),
            "default_int64": len(keys),
        }
        tensor = block.name
        if block.dtype == TEXT:
            attributes["keys_strings"] = keys.tolist()
        elif block.dtype.kind == "i" and keys.dtype.kind in "biu":
            tensor = self.matrix([block], np.int64).name
            attributes["keys_int64s"] = keys.astype(np.int64).tolist()
        else:
            tensor = self.matrix([block], np.float64).name
            attributes["keys_tensor"] = numpy_helper.from_array(keys.astype(np.float64))
            self._opsets[ML_DOMAIN] = 4  # the first with float64 keys
        return self.add("LabelEncoder", tensor, domain=ML_DOMAIN, **attributes)

    def one_hot(self, positions: str, width: int, dtype: np.dtype[Any]) -> Block:
        """Turn a column of positions into rows with a 1 there. The position -1 gives only zeros."""
        is_hot = self.add("Equal", positions, self.constant(np.arange(width), np.int64))
        return Block(self.cast(is_hot, dtype), dtype, width)

    def include(self, model: Any, tensor: str) -> str:
        """Apply another ONNX model to a tensor, and return the name of its last output."""
        graph = onnx.compose.add_prefix_graph(model.graph, self._new_name("included_"))
        self._nodes.append(helper.make_node("Identity", [tensor], [graph.input[0].name]))
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        for opset in model.opset_import:
            self._opsets.setdefault(opset.domain, opset.version)
        return graph.output[-1].name  # KMeans, for one, puts its labels before what it transforms

    def named_output(self, tensor: str, name: str) -> str:
        """Give a tensor a public name, with underscores added if an input already has that name."""
        while any(block.name == name for block in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        return name

    def to_model(self, outputs: Sequence[Output]) -> Any:
        """Return an ``onnx.ModelProto`` of the nodes that these outputs need."""
        needed = {output.name for output in outputs}
        nodes = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_tensors_read_by(node))
        graph = helper.make_graph(
            nodes[::-1],
            "fastml",
            [_value_info(block.name, block.dtype, [None, block.width]) for block in self._inputs],
            [_value_info(*output) for output in outputs],
            [constant for constant in self._constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)


def dtype_of(rows: Any) -> np.dtype[Any]:
    """Return the dtype of a matrix, or the one in which a data frame's columns would be joined."""
    return rows.dtype if issparse(rows) else np.asarray(rows[:1]).dtype


def start_session(model: Any) -> Any:
    """Load a model into ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.intra_op_num_threads = 1  # or the session of each step would start its own threads
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def _tensors_read_by(node: Any) -> set[str]:
    """Name a node's inputs, and those of the nodes in its body if it is a loop or a branch."""
    names = set(node.input)
    for attribute in node.attribute:
        for inner_node in attribute.g.node:
            names |= _tensors_read_by(inner_node)
    return names


def _onnx_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _value_info(name: str, dtype: DTypeLike, shape: list[int | None]) -> Any:
    return helper.make_tensor_value_info(name, _onnx_type(dtype), shape)
