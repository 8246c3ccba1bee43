"""Members to ONNX with int8 weights, and back to torch.

Tensors keep their torch names and batch norms stay apart, so a bundle is also a training checkpoint.
ONNX Runtime restores the weights and fuses the layers when it loads a member.
"""

import copy
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxscript import optimizer

from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_inference.runtime import Device, Runtime
from preread_training.networks import Member

# Smaller tensors save little space and suffer most from rounding.
_QUANTISED_FROM = 8192
_INT8, _SCALE = ".int8", ".scale"


def export(member: Member, inputs: Pixels, like: bytes | None = None) -> bytes:
    """The member as ONNX, checked against torch on `inputs`. `like` lends its graph, which is quicker."""
    member = copy.deepcopy(member).cpu().eval()
    model = _reweighted(onnx.load_from_string(like), member) if like else _traced(member, inputs)
    content: bytes = model.SerializeToString()
    load_weights(member, content)
    check(member, content, inputs)
    return content


def _reweighted(model: onnx.ModelProto, member: Member) -> onnx.ModelProto:
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, value in member.state_dict().items():
        for key, array in (
            _in_int8(name, value.numpy()) if name + _INT8 in tensors else {name: value.numpy()}
        ).items():
            if key in tensors:
                tensors[key].CopyFrom(numpy_helper.from_array(array, key))
    return model


def _traced(member: Member, inputs: Pixels) -> onnx.ModelProto:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            member,
            (torch.zeros(2, *inputs.shape[1:]),),
            input_names=["image"],
            output_names=["logits", "maps"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            opset_version=18,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = _simplified(program)
    _quantise(model.graph)
    return model


def check(member: Member, content: bytes, inputs: Pixels) -> None:
    with torch.no_grad():
        expected = member(torch.from_numpy(inputs))
    actual = Runtime(Device.CPU).session(content).run(inputs)
    for name, in_torch, in_onnx in zip(("logits", "maps"), expected, actual, strict=True):
        difference = float(np.abs(in_torch.numpy() - in_onnx).max())
        if not difference <= 1e-3 * max(1.0, float(in_torch.abs().max())):
            raise OperatorError(f"the exported {name} differ from torch's by {difference:.2g}")


def load_weights(member: Member, content: bytes) -> None:
    """Give a torch member the weights of its ONNX file."""
    stored = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in onnx.load_from_string(content).graph.initializer
    }
    for name, value in member.state_dict().items():
        if name + _INT8 in stored:
            value.copy_(torch.tensor(stored[name + _INT8] * stored[name + _SCALE]))
        elif name in stored:
            value.copy_(torch.tensor(stored[name]))


def _simplified(program: torch.onnx.ONNXProgram) -> onnx.ModelProto:
    kept = set(program.model.graph.initializers)
    optimizer.fold_constants(
        program.model,
        onnx_shape_inference=True,
        should_fold=lambda node: (
            False if any(value and value.name in kept for value in node.inputs) else None
        ),
    )
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    return model


def _in_int8(name: str, weights: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Symmetric, with one scale for each output channel."""
    scale = np.maximum(np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True) / 127, 1e-12)
    return {name + _INT8: np.rint(weights / scale).astype(np.int8), name + _SCALE: scale.astype(np.float32)}


def _quantise(graph: onnx.GraphProto) -> None:
    tensors, nodes = [], []
    for tensor in graph.initializer:
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.ndim < 2 or weights.size < _QUANTISED_FROM or weights.dtype != np.float32:
            tensors.append(numpy_helper.from_array(weights, name))
            continue
        tensors += (numpy_helper.from_array(array, key) for key, array in _in_int8(name, weights).items())
        nodes.append(helper.make_node("Cast", [name + _INT8], [name + ".steps"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", [name + ".steps", name + _SCALE], [name]))
    nodes += map(copy.deepcopy, graph.node)
    graph.ClearField("initializer")
    graph.ClearField("node")
    graph.initializer.extend(tensors)
    graph.node.extend(nodes)
