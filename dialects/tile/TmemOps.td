// Tensor memory, in which tcgen05 keeps its sums.

def Tile_TmemRingOp : Tile_Op<"tmem_ring", [HasParent<"KernelOp">]> {
  let summary = "Allocates the block's tensor memory, as a ring of accumulators";
  let description = [{
    One thread runs `acquire`, `tmem_mma`, `commit`; the stage arrives when its products have
    finished. One warpgroup runs `wait`, `tmem_load`, `release`. The memory is freed at the kernel's
    end, so no `tile.leave` may follow.

    In clusters of two, the blocks multiply as a pair. Both run the same ops. Each has its own rows
    of the left operand and of the sums, and the first or the second half of the right operand.

    Allocating waits for other blocks on the SM to free theirs. So it comes before
    `tile.grid_dep signal`, or a later kernel could take the memory and then wait for this one.

    ```mlir
    %sums = tile.tmem_ring : !tile.tmem_ring<2 x <128 x 256>>
    ```
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$offset, OptionalAttr<I32Attr>:$barriers);
  let results = (outs Tile_TmemRing:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_TmemMmaOp : Tile_Op<"tmem_mma"> {
  let summary = "Starts to multiply `left` by the transpose of `right`, in tensor memory";
  let description = [{
    The operands are as for a wgmma of floats. The product is added to `sums` if `accumulates`
    holds, and replaces them otherwise. A single thread issues it. Whatever that thread then
    releases or commits passes on only when its products so far have finished.

    ```mlir
    tile.tmem_mma %a, %b into %sums adding %later : !smemA, !smemB, !tile.tmem<128 x 256>
    ```
  }];
  let arguments = (ins Tile_Smem:$left, Tile_Smem:$right, Tile_Tmem:$sums, I1:$accumulates);
  let assemblyFormat = [{
    $left `,` $right `into` $sums `adding` $accumulates attr-dict `:` qualified(type($left)) `,`
    qualified(type($right)) `,` qualified(type($sums))
  }];
  let hasVerifier = 1;
}

def Tile_TmemLoadOp : Tile_Op<"tmem_load"> {
  let summary = "Reads all rows of some columns of an accumulator";
  let description = [{
    Each warp of a warpgroup reaches only its own quarter of the rows, which fixes the layout.

    ```mlir
    %slab = tile.tmem_load %sums[64] : !tile.tmem<128 x 256> -> !tile.frag<128x64xf32, #quarters>
    ```
  }];
  let arguments = (ins Tile_Tmem:$source, Tile_NaturalAttr:$column);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = [{
    $source `[` $column `]` attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}
