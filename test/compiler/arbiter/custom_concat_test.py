# RUN: %pytest %s
"""A hand-written kernel for one part of a concat that is stored in place."""

import re

import numpy as np
from commands import warpsmith
from simulated import Simulated


def test_it_must_leave_the_other_parts_alone(tmp_path):
    graph = """(float[4, 8] x, float[4, 8] z) => (float[4, 16] y) {
      p = MatMul(x, w) y = Concat<axis=1>(p, z) }"""
    model = Simulated(tmp_path, graph, weights={"w": np.eye(8, dtype="f4")}, target="sm_86")
    assert "graph.appends" in model.emit("fused")

    def verdict(first):
        """Copies `z`, and zeroes the columns from `first` up to its own."""
        path = tmp_path / "copy.ptx"
        path.write_text(f"""
//! tile.kernel @rows(%z: !tile.buffer<f32> {{tile.from = #tile.memory<operand 0>}},
//!                   %y: !tile.buffer<f32> {{tile.from = #tile.memory<result 0>}})
//!     attributes {{target = "sm_80", warps = 2 : i32, grid = #sym.dim<1>}} {{}}
.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 z, .param .u64 y) {{
  .reg .pred %own, %stores;
  .reg .b32 %point, %column, %row, %index, %value;
  .reg .b64 %from, %to;
  mov.u32 %point, %tid.x;
  and.b32 %column, %point, 15;
  shr.u32 %row, %point, 4;
  setp.ge.u32 %own, %column, 8;
  setp.ge.u32 %stores, %column, {first};
  mad.lo.s32 %index, %row, -8, %point;
  ld.param.u64 %from, [z];
  ld.param.u64 %to, [y];
  mad.wide.u32 %from, %index, 4, %from;
  mad.wide.u32 %to, %point, 4, %to;
  mov.b32 %value, 0;
  @%own ld.global.b32 %value, [%from+-32];
  @%stores st.global.b32 [%to], %value;
  ret;
}}""")
        words = *model.options, "--candidate", path, "--explain", "-o", model.bundle
        return re.search(r".*custom-copy.*", warpsmith("compile", model.path, *words))[0]

    assert "won: custom-copy" in verdict(8)
    assert "overwrites elements of result 0" in verdict(7)
