"""A whole ensemble as one fp16 graph of one shape, which a GPU replays from buffers that never move.

Small batches on a GPU take the time of launching kernels, and a CUDA graph launches them all at once.
"""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import onnxruntime
from onnx import compose, helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_inference.runtime import CPU, CUDA, Device, Outputs, padded

# An exponential overflows in fp16 from 11.
_KEPT_IN_FP32 = ["ReduceLogSumExp", "Min", "Max"]


class Fused:
    """Call it from one thread only: each thread would capture a CUDA graph of its own."""

    def __init__(self, models: Sequence[bytes], samples: Sequence[Pixels], device: Device) -> None:
        """`samples` give each member's input its shape."""
        graph = _merged([_fixed(model, len(sample)) for model, sample in zip(models, samples, strict=True)])
        providers = [(CUDA, {"enable_cuda_graph": "1"}), CPU] if device is Device.CUDA else [CPU]
        self._session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=providers)
        self._session.disable_fallback()
        if device is Device.CUDA and CUDA not in self._session.get_providers():
            raise OperatorError("ONNX Runtime gave a CPU session")
        self._binding = self._session.io_binding()

        def buffer(shape: Sequence[int]) -> onnxruntime.OrtValue:
            return onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(shape), np.float32, str(device), 0)

        self._inputs = [buffer(each.shape) for each in self._session.get_inputs()]
        self._outputs = [buffer(each.shape) for each in self._session.get_outputs()]
        for each, value in zip(self._session.get_inputs(), self._inputs, strict=True):
            self._binding.bind_ortvalue_input(each.name, value)
        for each, value in zip(self._session.get_outputs(), self._outputs, strict=True):
            self._binding.bind_ortvalue_output(each.name, value)

    def run(self, inputs: Sequence[Pixels]) -> list[Outputs]:
        try:
            for own, value in zip(inputs, self._inputs, strict=True):
                value.update_inplace(np.ascontiguousarray(padded(own, value.shape()[0]), np.float32))
            self._session.run_with_iobinding(self._binding)
            flat = [np.array(value.numpy()) for value in self._outputs]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise OperatorError(f"ONNX Runtime failed: {error}") from error
        return [
            (logits[: len(own)], maps[: len(own)])
            for own, logits, maps in zip(inputs, flat[::2], flat[1::2], strict=True)
        ]


def _fixed(model: bytes, batch_size: int) -> onnx.ModelProto:
    """Weights are restored and batch norms folded while all is still in fp32, and shapes become constants."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    batch_axis = onnx.load_from_string(model).graph.input[0].type.tensor_type.shape.dim[0].dim_param
    options.add_free_dimension_override_by_name(batch_axis, batch_size)
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "member.onnx"))
        onnxruntime.InferenceSession(model, options, providers=[CPU])
        folded = onnx.load(options.optimized_model_filepath)
    # A network without pictures reads texture features, which pass the range of fp16.
    if folded.graph.input[0].type.tensor_type.shape.dim[2].dim_value == 1:
        return folded
    with warnings.catch_warnings(action="ignore"):
        halved = OnnxModel(convert_float_to_float16(folded, keep_io_types=True, op_block_list=_KEPT_IN_FP32))
    halved.topological_sort()
    return cast(onnx.ModelProto, halved.model)


def _merged(members: Sequence[onnx.ModelProto]) -> onnx.ModelProto:
    whole = helper.make_graph([], "ensemble", [], [])
    for number, member in enumerate(members):
        graph = compose.add_prefix_graph(member.graph, f"{number}/")
        whole.node.extend(graph.node)
        whole.initializer.extend(graph.initializer)
        whole.input.extend(graph.input)
        whole.output.extend(sorted(graph.output, key=lambda output: output.name))  # logits, maps
    return helper.make_model(whole, opset_imports=members[0].opset_import, ir_version=members[0].ir_version)
