// Tensor memory, in which tcgen05 keeps its sums, its scales, and perhaps its left operand.

def Tile_TmemRingOp : Tile_Op<"tmem_ring", [HasParent<"KernelOp">]> {
  let summary = "Makes a ring in tensor memory";
  let description = [{
    At one end is a thread that runs `tmem_mma`, which passes a stage on when its products have
    finished. At the other is a warpgroup that runs `tmem_load` and `tmem_store`. Either may be the
    one that acquires and commits. If the two roles have several groups, each group has a ring of
    its own. A stage keeps its contents, and until a `commit` each `acquire` gives the same one.

    A kernel's first such ring allocates the memory of all. It is freed at the kernel's end, so no
    `tile.leave` may follow.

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
  let extraClassDeclaration = [{
    int getGroups();
    bool isFilledByProducts();
    /// The words of a lane that the kernel's rings take: those before this one, and all.
    int getWordsBefore();
    int getWordsOfAll();
    bool allocates() { return getWordsBefore() == 0; }
  }];
}

def Tile_TmemMmaOp : Tile_Op<"tmem_mma", [SameVariadicOperandSize]> {
  let summary = "Starts to multiply `left` by the transpose of `right`, in tensor memory";
  let description = [{
    The operands are as for a wgmma of floats, but the left may lie in tensor memory. The product is
    added to `sums` if `accumulates` holds, and replaces them otherwise. A single thread issues it.
    Whatever that thread then releases or commits passes on only when its products so far have
    finished.

    With scales, the formats are those of `tile.scaled_mma`. Each block of a pair has the scales of
    the whole right operand.

    ```mlir
    tile.tmem_mma %a, %b into %sums adding %later : !smemA, !smemB, !tile.tmem<128 x 256>
    tile.tmem_mma %a, %b times %sa, %sb into %sums adding %later : !a, !b, !sums, !sa, !sb
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Smem, Tile_Tmem]>:$left, Tile_Smem:$right, Tile_Tmem:$sums,
                       I1:$accumulates, Optional<Tile_Tmem>:$leftScales,
                       Optional<Tile_Tmem>:$rightScales);
  let assemblyFormat = [{
    $left `,` $right (`times` $leftScales^ `,` $rightScales)? `into` $sums `adding` $accumulates
    attr-dict `:` qualified(type($left)) `,` qualified(type($right)) `,` qualified(type($sums))
    (`,` qualified(type($leftScales))^ `,` qualified(type($rightScales)))?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Type getLeftElementType();
    /// The instructions that it takes, each of which is 32 bytes deep.
    int getSteps();
  }];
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

def Tile_TmemStoreOp : Tile_Op<"tmem_store"> {
  let summary = "Writes all rows of some columns of a tile in tensor memory";
  let description = [{
    The layout is that of `tile.tmem_load`. Of scales, which lose their signs, every warp holds the
    whole tile, and lane `l` the rows `l`, `l + 32` and so on.

    ```mlir
    tile.tmem_store %slab, %left[0] : !tile.frag<128x64xf16, #quarters>, !tile.tmem<128 x 64 x f16>
    ```
  }];
  let arguments = (ins Tile_Frag:$value, Tile_Tmem:$destination, Tile_NaturalAttr:$column);
  let assemblyFormat = [{
    $value `,` $destination `[` $column `]` attr-dict `:` qualified(type($value)) `,`
    qualified(type($destination))
  }];
  let hasVerifier = 1;
}
