"""A PyTorch encoder as a small and quick ONNX model.

ONNX Runtime's own quantiser scales a whole batch by its largest value, so that a text's vector
would depend on the texts beside it. Here each token is scaled by its own largest value.
"""

import logging
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from genreconf.arrays import Array

_OPSET = 20  # The first with a GELU.
_EXTENSIONS = "com.microsoft"  # ONNX Runtime's own operators.
_BYTE_LEVELS = 127
_WEIGHT_LEVELS = 63  # With a full byte, sums of products would overflow on processors with no VNNI.


class _TokenStates(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=tokens).last_hidden_state


def export(model: torch.nn.Module) -> Array:
    """The bytes of an ONNX model from unpadded `tokens` to their states, with 8-bit weights."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    any_size = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"):  # They concern PyTorch's own code.
        program = torch.onnx.export(
            _TokenStates(model.cpu()).eval(),
            (torch.zeros((2, 3), dtype=torch.long),),
            dynamic_shapes=({0: any_size, 1: any_size},),
            opset_version=_OPSET,
            verbose=False,
        )
    return np.frombuffer(quantise(program.model_proto).SerializeToString(), np.uint8)


def quantise(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with integer weights in its dense layers and its embedding tables."""
    source, graph = model.graph, _Graph()
    weights = {tensor.name: tensor for tensor in source.initializer}
    matrices = {
        name
        for name, tensor in weights.items()
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
    }
    for node in source.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            matrix = numpy_helper.to_array(weights[node.input[1]])
            graph.dense_layer(node.input[0], matrix, node.output[0])
        elif node.op_type == "Gather" and node.input[0] in matrices:
            table = numpy_helper.to_array(weights[node.input[0]])
            graph.embedding(table, node.input[1], node.output[0])
        else:
            del node.metadata_props[:]  # They name files of the machine that trained.
            graph.nodes.append(node)
    used = {name for node in graph.nodes for name in node.input}
    constants = [*graph.constants, *(tensor for name, tensor in weights.items() if name in used)]
    return helper.make_model(
        helper.make_graph(graph.nodes, "encoder", source.input, source.output, constants),
        ir_version=model.ir_version,
        opset_imports=[*model.opset_import, helper.make_opsetid(_EXTENSIONS, 1)],
    )


class _Graph:
    """The nodes and constants of the quantised model. Methods take and give names of values."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._quantised: dict[str, tuple[str, str]] = {}
        self._last_axis = self._constant(np.array([-1]))
        self._step = self._constant(np.array(1 / _BYTE_LEVELS, np.float32))
        self._zero = self._constant(np.array(_BYTE_LEVELS + 1, np.uint8))

    def dense_layer(self, states: str, matrix: Array, output: str) -> None:
        """`output = states @ matrix`, in integers, with a scale for each token and each column."""
        if states not in self._quantised:  # Queries, keys and values share their input.
            largest = self._node("ReduceMax", self._node("Abs", states), self._last_axis)
            scaled = self._node("Div", states, largest)
            levels = self._node("QuantizeLinear", scaled, self._step, self._zero)
            self._quantised[states] = levels, largest
        levels, largest = self._quantised[states]
        integers, steps = _rounded(matrix, _WEIGHT_LEVELS, axis=0)
        inputs = levels, self._constant(integers), self._step, self._constant(steps[0]), self._zero
        product = self._node("MatMulIntegerToFloat", *inputs, domain=_EXTENSIONS)
        self.nodes.append(helper.make_node("Mul", [product, largest], [output]))

    def embedding(self, table: Array, rows: str, output: str) -> None:
        """`output = table[rows]`, with a scale for each row."""
        integers, steps = (
            self._node("Gather", self._constant(values), rows)
            for values in _rounded(table, _BYTE_LEVELS, axis=1)
        )
        floats = self._node("Cast", integers, to=onnx.TensorProto.FLOAT)
        self.nodes.append(helper.make_node("Mul", [floats, steps], [output]))

    def _node(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"quantised_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def _constant(self, values: Array) -> str:
        name = f"quantised_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values, name))
        return name


def _rounded(matrix: Array, levels: int, axis: int) -> tuple[Array, Array]:
    """Integers from `-levels` to `levels`, and the steps that multiply them back."""
    steps = (np.abs(matrix).max(axis=axis, keepdims=True) / levels).clip(1e-12)
    return (matrix / steps).round().astype(np.int8), steps
