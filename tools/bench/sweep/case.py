"""One computation, written both in ONNX and in PyTorch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

# Each type's code in ONNX, and its name in NumPy and PyTorch.
TYPES = {
    "f16": (TensorProto.FLOAT16, "float16"),
    "bf16": (TensorProto.BFLOAT16, "bfloat16"),
    "f32": (TensorProto.FLOAT, "float32"),
    "i8": (TensorProto.INT8, "int8"),
    "u8": (TensorProto.UINT8, "uint8"),
    "i32": (TensorProto.INT32, "int32"),
    "i64": (TensorProto.INT64, "int64"),
    "bool": (TensorProto.BOOL, "bool"),
}
INPUT_NAMES = "abcdef"

# Takes the torch module, so that cases can be defined without it, and then the inputs.
Function = Callable[..., Any]


class Open(int):
    """An extent that the model leaves dynamic. `int` of it, or any arithmetic, is fixed again."""

    symbol: str


@dataclass(frozen=True)
class Tensor:
    shape: Sequence[int]
    dtype: str
    # Values are uniform in [low, high).
    low: float = -2
    high: float = 2
    distinct_axis: int | None = None  # no index occurs twice along it

    @property
    def is_float(self) -> bool:
        return "f" in self.dtype

    @property
    def size(self) -> int:
        """In bytes."""
        itemsize = helper.tensor_dtype_to_np_dtype(TYPES[self.dtype][0]).itemsize
        return math.prod(self.shape) * itemsize

    def extents(self) -> list[int | str]:
        return [n.symbol if isinstance(n, Open) else n for n in self.shape]

    def __str__(self) -> str:
        extents = (f"{n}?" if isinstance(n, Open) else str(n) for n in self.shape)
        return f"{self.dtype}[{','.join(extents)}]"


@dataclass(frozen=True)
class Case:
    # In ONNX's text syntax. The inputs are a, b, c and so on, and outputs start with y.
    nodes: str
    inputs: Sequence[Tensor]
    function: Function
    constants: Mapping[str, Any] = field(default_factory=dict)
    opset: int = 23
    is_view: bool = False  # PyTorch's result may alias its input, so it has to be copied
    is_sparse: bool = False  # no more of the first input is read than is written
    is_atomic: bool = False  # PyTorch's default kernel combines floats in any order
    tied_axis: int | None = None  # integer results are positions along it, among which ties occur
    tolerance: float = 0  # for a case that needs more than its type's

    def symbols(self) -> dict[str, int]:
        return {n.symbol: int(n) for x in self.inputs for n in x.shape if isinstance(n, Open)}

    def model(self) -> onnx.ModelProto:
        """Shape inference gives the outputs. Where it has no rule, y is like the first input."""
        private = ',"com.microsoft":1' if "com.microsoft" in self.nodes else ""
        header = f'<ir_version:10,opset_import:["":{self.opset}{private}]>'
        model = onnx.parser.parse_model(f"{header} row () => () {{ {self.nodes} }}")
        graph = model.graph
        for name, x in zip(INPUT_NAMES, self.inputs, strict=False):
            graph.input.append(helper.make_tensor_value_info(name, TYPES[x.dtype][0], x.extents()))
        for name, value in self.constants.items():
            array = np.array(value)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            graph.initializer.append(numpy_helper.from_array(array, name))
        values = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
        graph.output.extend(value for value in values if value.name.startswith("y"))
        if not graph.output:
            graph.output.add(name="y").type.CopyFrom(graph.input[0].type)
        return model

    def traffic(self) -> tuple[int, int]:
        """The bytes that must be read, and those that must be written."""
        fixed = [replace(x, shape=[*map(int, x.shape)]) for x in self.inputs]
        written = 0
        for output in replace(self, inputs=fixed).model().graph.output:
            tensor = output.type.tensor_type
            itemsize = helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
            written += math.prod(axis.dim_value for axis in tensor.shape.dim) * itemsize
        first, *others = (x.size for x in fixed)
        return (min(first, written) if self.is_sparse else first) + sum(others), written

    def __str__(self) -> str:
        constants = (
            f"{name}={value}" for name, value in self.constants.items() if np.ndim(value) < 2
        )
        return " ".join([*map(str, self.inputs), self.nodes, *constants]).replace(", ", ",")
