# RUN: %pytest %s
"""A random graph gives the same bits as its nodes do when each is compiled alone.

The inputs are ties, NaN, infinities and the type's limits. f32 arithmetic rounds after each op in
both builds. 16-bit arithmetic does so only where it decides something, so all of it does here.
"""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from simulated import FLOATS, TARGETS, Simulated

SIDE = 12
ARITHMETIC = ["Add", "Sub", "Mul", "Div", "Max", "Min", "Sqrt", "Exp", "Floor", "Neg"]
UNARY = {"Sqrt", "Exp", "Floor", "Neg"}
COMPARISONS = ["Equal", "Less", "GreaterOrEqual"]
BOOL, INT64 = TensorProto.BOOL, TensorProto.INT64


def draw_values(random, dtype):
    limits = ml_dtypes.finfo(dtype)
    edges = [0, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal, 1 + limits.eps]
    values = random.choice(random.normal(size=9), (SIDE, SIDE))
    # A NaN or an infinity takes over its row's extremes, so most rows have none.
    for _ in range(8):
        edge = float(edges[random.integers(len(edges))]) * random.choice([-1, 1])
        values[tuple(random.integers(SIDE // 2, size=2))] = edge
    return values.astype(dtype)


class Graph:
    def __init__(self, random, dtype):
        self.random, self.float = random, FLOATS[dtype][1]
        self.nodes, self.outputs, self.pool = [], [], ["a", "b"]
        self.types = dict.fromkeys(self.pool, self.float)
        for _ in range(3):
            self.add_step()

    def op(self, kind, *operands, result=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, operands, [name], name, **attributes))
        self.types[name] = result or self.float
        return name

    def add_step(self):
        kind, other = self.random.choice(ARITHMETIC), self.random.choice(self.pool)
        x = self.op(kind, self.pool[-1], *([] if kind in UNARY else [other]))
        extreme = self.op(self.random.choice(["ReduceMax", "ReduceMin"]), x, "last")
        # Transposed, the comparison cannot stay in the kernel of the reduction.
        if self.random.random() < 0.5:
            x, extreme = self.op("Transpose", x), self.op("Transpose", extreme)
        chosen = self.op(self.random.choice(COMPARISONS), x, extreme, result=BOOL)
        if self.random.random() < 0.5:
            last = int(self.random.integers(2))
            self.outputs.append(self.op("ArgMax", x, result=INT64, select_last_index=last))
        else:
            self.outputs.append(self.op("IsInf", x, result=BOOL))
        self.pool.append(self.op("Where", chosen, other, x))
        self.outputs += [chosen, self.pool[-1]]

    def model(self, nodes, inputs, outputs):
        def declare(name, shape=None):
            return helper.make_tensor_value_info(name, self.types[name], shape)

        given = [declare(name, value.shape) for name, value in inputs.items()]
        last = numpy_helper.from_array(np.array([-1]), "last")
        graph = helper.make_graph(nodes, "random", given, map(declare, outputs), [last])
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])


@pytest.mark.parametrize("seed", range(9))
def test_fused_equals_unfused(tmp_path, seed):
    random = np.random.default_rng(seed)
    dtype, target = list(FLOATS)[seed % 3], TARGETS[seed // 3 % 3]
    graph = Graph(random, dtype)
    values = {name: draw_values(random, dtype) for name in "ab"}
    whole = graph.model(graph.nodes, values, graph.outputs)
    fused = Simulated(tmp_path / "fused", whole, target=target)(**values)

    for node in graph.nodes:
        inputs = {name: values[name] for name in node.input if name != "last"}
        alone = graph.model([node], inputs, node.output)
        values |= Simulated(tmp_path / node.name, alone, target=target)(**inputs)
    for name in graph.outputs:
        np.testing.assert_array_equal(fused[name], values[name], err_msg=name)
