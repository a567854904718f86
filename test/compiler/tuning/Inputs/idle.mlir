// Stores nothing, so its results stay the NaNs that they start as.
tile.kernel @idle(%y: !tile.buffer<f32> {tile.from = #tile.memory<result 0>})
    attributes {replaces = "rows", target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
}
