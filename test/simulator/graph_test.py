# RUN: %pytest %s
"""CUDA graphs: what they copy, what they keep, and what they refuse."""

import ctypes
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
import pytest
from simulated_card import Card, Fault, extent, kernel

INCREMENT = "ld.u32 %r0, [%out]; add.u32 %r0, %r0, 1; st.u32 [%out], %r0;"
PLAIN, PROGRAMMATIC = bytes(8), bytes([1, 0, 1, 0, 0, 0, 0, 0])


class NodeParameters(ctypes.Structure):
    _fields_ = [
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("arguments", ctypes.POINTER(c_void_p)),
        ("unused", c_void_p * 3),
    ]


class Graph:
    """Two nodes that each add 1 to `count`, and an edge for each of `edges`."""

    def __init__(self, *edges, body=INCREMENT):
        self.card, self.count = Card(), np.zeros(1, "i")
        self.function, self.address = self.card.load(kernel(body)), c_uint64()
        self.handle, self.executable, self.nodes = c_void_p(), c_void_p(), [c_void_p(), c_void_p()]
        self.card.call("graphCreate", byref(self.handle), 0)
        for node in self.nodes:
            parameters = self.parameters(self.count)
            self.card.call(
                "graphAddKernelNode", byref(node), self.handle, None, c_size_t(), parameters
            )
        for edge in edges:
            ends = map(byref, self.nodes)
            self.card.call("graphAddDependencies", self.handle, *ends, edge, c_size_t(1))
        self.card.call("graphInstantiate", byref(self.executable), self.handle, c_uint64())

    def parameters(self, array, grid=1):
        self.address.value = self.card.address(array).value
        arguments = (c_void_p * 1)(ctypes.addressof(self.address))
        return byref(NodeParameters(self.function, extent(grid), extent(1), 0, arguments))

    def update(self, node, *parameters):
        self.card.call(
            "graphExecKernelNodeSetParams", self.executable, node, self.parameters(*parameters)
        )

    def launch(self):
        self.address.value = 0
        self.card.call("graphLaunch", self.executable, None)


def test_an_update_reaches_only_its_node_and_later_launches():
    graph, other = Graph(PLAIN), np.zeros(1, "i")
    graph.launch()
    graph.update(graph.nodes[1], other)
    graph.launch()
    graph.card.download()
    assert (graph.count[0], other[0]) == (3, 1)
    with pytest.raises(Fault, match="which was freed"):
        graph.launch()


def test_a_programmatic_edge_needs_a_wait():
    Graph(PROGRAMMATIC, body="griddepcontrol.wait;" + INCREMENT).launch()
    with pytest.raises(Fault, match="before griddepcontrol.wait"):
        Graph(PROGRAMMATIC).launch()


@pytest.mark.parametrize(
    ("edges", "report"),
    [
        ([], "nodes that nothing orders"),
        ([PLAIN, PLAIN], "exists already"),
        ([bytes([0, 0, 1, 0, 0, 0, 0, 0])], "need each other"),
        ([bytes([1, 0, 0, 0, 0, 0, 0, 0])], "need each other"),
        ([bytes([0, 1, 0, 0, 0, 0, 0, 0])], "must be 0"),
        ([bytes([0, 0, 0, 0, 0, 0, 0, 1])], "must be 0"),
    ],
)
def test_bad_edges(edges, report):
    with pytest.raises(Fault, match=report):
        Graph(*edges)


def test_bad_updates_and_handles():
    graph = Graph(PLAIN)
    with pytest.raises(Fault, match="a grid cannot have 0x1x1"):
        graph.update(graph.nodes[0], graph.count, 0)
    with pytest.raises(Fault, match="not of the graph that was instantiated"):
        graph.update(Graph(PLAIN).nodes[0], graph.count)
    graph.card.call("graphDestroy", graph.handle)
    graph.launch()
    with pytest.raises(Fault, match="was destroyed"):
        graph.update(graph.nodes[0], graph.count)
    graph.card.call("graphExecDestroy", graph.executable)
    with pytest.raises(Fault, match="was destroyed"):
        graph.launch()
