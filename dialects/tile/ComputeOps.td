// Arithmetic on fragments.

def Tile_MmaOp : Tile_Op<"mma"> {
  let summary = "Adds `left` times the transpose of `right` to an accumulator";
  let description = [{
    Both operands have the depth as their columns; f32 operands are read as tf32, and FP8 ones
    may differ in type. Without an accumulator the sum starts at zero. The sums of floats are f32.
    Those of i8 are i32, and wrap; each such operand is signed unless it is marked `unsigned`.

    Two fragments give mma.sync, and the result is ready at once. A shared `right` gives one group
    of wgmma, and the result is pending.

    ```mlir
    %d = tile.mma %a, %b, %c : !a, !b, !acc -> !acc
    %p = tile.mma %tileA, %tileB : !smemA, !smemB -> !tile.pending<64x256xf32, #acc>
    %i = tile.mma unsigned %u8, %s8 : !bytesA, !bytesB -> !tile.frag<16x8xi32, #atom>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Frag, Tile_Smem]>:$left,
                       AnyTypeOf<[Tile_Frag, Tile_Smem]>:$right,
                       Optional<AnyTypeOf<[Tile_Frag, Tile_Pending]>>:$accumulator,
                       UnitAttr:$left_unsigned, UnitAttr:$right_unsigned);
  let results = (outs AnyTypeOf<[Tile_Frag, Tile_Pending]>:$result);
  let assemblyFormat = [{
    (`unsigned` $left_unsigned^)? $left `,` (`unsigned` $right_unsigned^)? $right
    (`,` $accumulator^)? attr-dict `:` type($left) `,` type($right) (`,` type($accumulator)^)? `->`
    type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool isWarpgroup() { return ::mlir::isa<SmemType>(getRight().getType()); }
    FragType getAccumulatorType();
    ::mlir::Type getOperandElementType();
    int getDepth();
    /// One instruction is 32 bytes deep.
    int getInstructionDepth() { return 256 / getOperandElementType().getIntOrFloatBitWidth(); }
    /// The PTX instruction without its operands.
    std::string getInstruction();
  }];
}

def Tile_AwaitOp : Tile_Op<"await", [InferTypeOpAdaptor]> {
  let summary = "Waits for all but the latest `leaving` wgmma groups";
  let description = [{
    The listed results must be among those that finish. With none listed, it only makes it safe to
    release the operands of the finished groups.

    ```mlir
    %c = tile.await leaving 0 (%p : !tile.pending<64x256xf32, #acc>)
    ```
  }];
  let arguments = (ins Variadic<Tile_Pending>:$pending, Tile_NaturalAttr:$leaving);
  let results = (outs Variadic<Tile_Frag>:$results);
  let assemblyFormat =
      "`leaving` $leaving (` ` `(` $pending^ `:` qualified(type($pending)) `)`)? attr-dict";
}

def Tile_PinOp : Tile_Op<"pin", [SameOperandsAndResultType]> {
  let summary = "Keeps a fragment's arithmetic on its own side of a wait";
  let description = [{
    The operand is computed before this point and the result is used after it. Without that, LLVM
    may move work that should overlap a wgmma below the `tile.await`.

    ```mlir
    %pinned = tile.pin %weights : !acc
    ```
  }];
  let arguments = (ins Tile_Frag:$input);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
}

def Tile_ScheduleBarrierOp : Tile_Op<"schedule_barrier"> {
  let summary = "Keeps ptxas from moving instructions across this point";
  let description = [{
    It changes no result. It becomes `pmevent`, which only signals a profiler, and which ptxas takes
    as the end of a scheduling region.

    ```mlir
    tile.schedule_barrier
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_MapOp : Tile_Op<"map", [SingleBlock, RecursiveMemoryEffects]> {
  let summary = "Computes a fragment element by element";
  let description = [{
    The region gets the element's row and column, then its element of each input. An input with
    one row or one column is broadcast.

    ```mlir
    %y = tile.map(%x, %bias) : (!acc, !tile.frag<1x64xf32, #columns>) -> !acc {
    ^bb0(%row: i32, %column: i32, %a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      tile.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Frag>:$inputs);
  let results = (outs Tile_Frag:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $region";
  let hasRegionVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure, InferTypeOpAdaptor]> {
  let summary = "Reduces each row, across registers, lanes and warps";
  let description = [{
    Every thread that held part of a row gets its result. The order is fixed.

    With `cluster`, a row goes on in the same fragment of the cluster's other blocks. These read
    each other's shared memory, so they must meet at a `tile.sync cluster` before they exit or run
    the op again.

    ```mlir
    %sum = tile.reduce addf %x : !acc
    ```
  }];
  let arguments = (ins AtomicRMWKindAttr:$kind, Tile_Frag:$input, UnitAttr:$cluster,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat =
      "$kind $input (`cluster` $cluster^)? attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether one thread combines the warps' parts of each row, and passes the total on. Otherwise
    /// every thread combines all parts of its rows itself, which saves a barrier.
    bool sharesTotals();
    /// The space through which warps combine their parts.
    int getSharedBytes();
  }];
}

def Tile_ReduceOwnOp : Tile_Op<"reduce_own", [Pure, InferTypeOpAdaptor]> {
  let summary = "Reduces what each thread holds of each row; no data moves";
  let description = [{
    The result has a column for each thread that shares a row. A running sum can stay in that form
    until one last `tile.reduce`.

    ```mlir
    %parts = tile.reduce_own addf %x : !acc
    ```
  }];
  let arguments = (ins AtomicRMWKindAttr:$kind, Tile_Frag:$input);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = "$kind $input attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
}

def Tile_AnyOp : Tile_Op<"any"> {
  let summary = "Whether any element that this warp holds is true";
  let description = [{
    The answer is the same in all lanes, so a branch on it may hold shuffles and mma.sync. Warps
    may disagree, so it may not hold barriers or wgmma.

    ```mlir
    %rare = tile.any %overflows : !tile.frag<64x4xi1, #sums>
    ```
  }];
  let arguments = (ins Tile_Frag:$input);
  let results = (outs I1:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan", [Pure, SameOperandsAndResultType]> {
  let summary = "The inclusive running sum along each row";
  let description = [{
    Neighbouring runs of a row lie in successive lanes, and then in successive warps. The order of
    the additions is fixed.

    ```mlir
    %sums = tile.scan %x : !tile.frag<4x32xi64, #lanes>
    ```
  }];
  let arguments = (ins Tile_Frag:$input, OptionalAttr<I32Attr>:$offset);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The space through which warps pass on their totals.
    int getSharedBytes();
  }];
}

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "Picks and reorders registers; no data moves between threads";
  let description = [{
    It takes a window of an accumulator, or renames an accumulator as the next product's operand.

    ```mlir
    %right = tile.slice %c[0, 64] : !tile.frag<64x128xf32, #acc> -> !tile.frag<64x64xf32, #half>
    ```
  }];
  let arguments = (ins Tile_Frag:$source, I32Attr:$row, I32Attr:$column);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` attr-dict `:` qualified(type($source)) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [
    Pure, InferTypeOpAdaptor]> {
  let summary = "Swaps the names of a tile's axes; no data moves";
  let description = [{
    ```mlir
    %t = tile.transpose %c : !acc
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Frag, Tile_Smem]>:$source);
  let results = (outs AnyTypeOf<[Tile_Frag, Tile_Smem]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}
