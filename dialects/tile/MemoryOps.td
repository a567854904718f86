// Moving tiles between global memory, shared memory and registers.

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A tile of shared memory";
  let description = [{
    In a role, each group gets its own. `tile-allocate-shared` sets `offset`.

    ```mlir
    %stage = tile.alloc : !tile.smem<64x64xf16, swizzle 128>
    ```
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$offset);
  let results = (outs Res<Tile_Smem, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_ReuseOp : Tile_Op<"reuse", [Pure]> {
  let summary = "Puts a new tile in memory whose contents are finished with";
  let description = [{
    ```mlir
    %half = tile.reuse %stage at 4096
        : !tile.smem<64x64xf16, swizzle 128> -> !tile.smem<64x32xf16, swizzle 64>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_Smem, Tile_Ring]>:$source, Tile_NaturalAttr:$byteOffset);
  let results = (outs Tile_Smem:$result);
  let assemblyFormat =
      "$source `at` $byteOffset attr-dict `:` type($source) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_SubviewOp : Tile_Op<"subview", [Pure]> {
  let summary = "Part of a shared tile";
  let description = [{
    It starts at a panel's edge and at a multiple of eight rows of that panel.

    ```mlir
    %mine = tile.subview %a[%row, %c0]
        : !tile.smem<128x64xf16, swizzle 128> -> !tile.smem<64x64xf16, swizzle 128, panel 16384>
    ```
  }];
  let arguments = (ins Tile_Smem:$source, I32:$row, I32:$column);
  let results = (outs Tile_Smem:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` attr-dict `:` qualified(type($source)) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads a fragment from shared memory";
  let description = [{
    An MMA operand's layout becomes ldmatrix; any other, the widest loads it allows. With `from`,
    it reads the same tile of another block in the cluster.

    ```mlir
    %a = tile.load %tile[0, 16] : !tile.smem<128x64xf16, swizzle 128> -> !tile.frag<128x16xf16, #a>
    ```
  }];
  let arguments = (ins Arg<Tile_Smem, "", [MemRead]>:$source, I32Attr:$row, I32Attr:$column,
                       Optional<I32>:$rank);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` (`from` $rank^)? attr-dict `:` qualified(type($source)) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes a fragment to shared memory";
  let description = [{
    An accumulator's layout becomes stmatrix where the target has it.

    ```mlir
    tile.store %c, %stage : !tile.frag<64x64xf16, #acc>, !tile.smem<64x64xf16, swizzle 128>
    ```
  }];
  let arguments = (ins Tile_Frag:$value, Arg<Tile_Smem, "", [MemWrite]>:$destination);
  let assemblyFormat = [{
    $value `,` $destination attr-dict `:` qualified(type($value)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def Tile_PublishOp : Tile_Op<"publish"> {
  let summary = "Lets wgmma or tcgen05 read the tiles that the group has just stored";
  let description = [{
    ```mlir
    tile.publish
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_FetchOp : Tile_Op<"fetch"> {
  let summary = "Reads one scalar, the same in every thread";
  let description = [{
    The buffer must not change during the launch.

    ```mlir
    %length = tile.fetch %lengths[%batch] : !tile.buffer<i64> -> i64
    ```
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$buffer, I64:$offset);
  let results = (outs AnyType:$result);
  let assemblyFormat =
      "$buffer `[` $offset `]` attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [SingleBlock]> {
  let summary = "Reads a fragment from anywhere in a buffer";
  let description = [{
    The region runs once for every `vector` neighbours in a row. Given the first one's row and
    column and its element of each input, it yields an element offset, which is a multiple of
    `vector`, and optionally a condition. Where that is false, the elements are zero and memory is
    not touched. Unless it is `coherent`, the buffer must not change during the launch.

    ```mlir
    %x = tile.gather %buffer vector 2 : !tile.buffer<f16> -> !tile.frag<64x64xf16, #acc> {
    ^bb0(%row: i32, %column: i32):
      tile.yield %column : i32
    }
    ```
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead]>:$buffer, Variadic<Tile_Frag>:$inputs,
                       I32Attr:$vector, UnitAttr:$coherent);
  let results = (outs Tile_Frag:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $buffer (`(` $inputs^ `:` qualified(type($inputs)) `)`)? `vector` $vector
    (`coherent` $coherent^)? attr-dict `:` qualified(type($buffer)) `->` qualified(type($result))
    $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_ScatterOp : Tile_Op<"scatter", [SingleBlock]> {
  let summary = "Writes a fragment to anywhere in a buffer";
  let description = [{
    The region is as for `tile.gather`. Of the threads that hold the same element, one stores it.
    A lone element of 4 bits is stored with atomics, which is slow. With `combine`, each element is
    atomically combined with the one in memory, in no fixed order.

    ```mlir
    tile.scatter %y, %buffer vector 2 : !tile.frag<64x64xf16, #acc>, !tile.buffer<f16> {
    ^bb0(%row: i32, %column: i32):
      %inside = arith.cmpi slt, %row, %rows : i32
      tile.yield %column, %inside : i32, i1
    }
    ```
  }];
  let arguments = (ins Tile_Frag:$value, Arg<Tile_Buffer, "", [MemWrite]>:$buffer,
                       Variadic<Tile_Frag>:$inputs, I32Attr:$vector,
                       OptionalAttr<AtomicRMWKindAttr>:$combine);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $value `,` $buffer (`(` $inputs^ `:` qualified(type($inputs)) `)`)? `vector` $vector
    (`combine` $combine^)? attr-dict `:` qualified(type($value)) `,` qualified(type($buffer))
    $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_GatherSharedOp : Tile_Op<"gather_shared", [SingleBlock]> {
  let summary = "Reads a fragment from anywhere in a shared tile";
  let description = [{
    The tile counts as a plain array, whatever its shape and swizzle. The region is as for
    `tile.gather`, but yields no condition. With `peers` it also yields a rank, and reads the tile
    of that block in the cluster.

    ```mlir
    %x = tile.gather_shared %tile vector 2
        : !tile.smem<64x64xf16, swizzle 128> -> !tile.frag<64x64xf16, #acc> {
    ^bb0(%row: i32, %column: i32):
      tile.yield %column : i32
    }
    ```
  }];
  let arguments = (ins Arg<Tile_Smem, "", [MemRead]>:$source, I32Attr:$vector, UnitAttr:$peers);
  let results = (outs Tile_Frag:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $source `vector` $vector (`peers` $peers^)? attr-dict `:` qualified(type($source)) `->`
    qualified(type($result)) $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_ScatterSharedOp : Tile_Op<"scatter_shared", [SingleBlock]> {
  let summary = "Writes a fragment to anywhere in a shared tile";
  let description = [{
    The tile counts as a plain array, and the region is as for `tile.scatter`.

    ```mlir
    tile.scatter_shared %y, %tile vector 2
        : !tile.frag<64x64xf16, #acc>, !tile.smem<64x64xf16, swizzle 128> {
    ^bb0(%row: i32, %column: i32):
      tile.yield %offset, %inside : i32, i1
    }
    ```
  }];
  let arguments = (ins Tile_Frag:$value, Arg<Tile_Smem, "", [MemWrite]>:$destination,
                       I32Attr:$vector);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $value `,` $destination `vector` $vector attr-dict `:` qualified(type($value)) `,`
    qualified(type($destination)) $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "A matrix within a buffer";
  let description = [{
    Its axes are given outermost first. With a `step` other than 1, its alignment is 1.

    ```mlir
    %a = tile.view %buffer + %offset, extents [%m, %k], pitch %k64, step %one
        : !tile.buffer<f16> -> !tile.view<f16, align 8>
    ```
  }];
  let arguments = (ins Tile_Buffer:$buffer, I64:$offset, I32:$outerExtent, I32:$innerExtent,
                       I64:$pitch, I64:$step);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $buffer `+` $offset `,` `extents` ` ` `[` $outerExtent `,` $innerExtent `]` `,` `pitch` $pitch
    `,` `step` $step attr-dict `:` qualified(type($buffer)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_Op<"copy"> {
  let summary = "Starts a copy from global memory into a stage of a ring";
  let description = [{
    Coordinates run from the innermost axis, which fills the tile's contiguous one. What lies
    outside the source reads as zero. From a view, the group's threads share the work with cp.async;
    from a tensor map, one thread asks TMA. A `multicast` lands in every block of the cluster.

    ```mlir
    tile.copy %map[%k, %m], %a via %ring
        : !tile.tensor_map<f16, rank 2, box 128, swizzle 128>, !tile.smem<128x64xf16, swizzle 128>,
          !tile.ring<tma, 4 x [<128x64xf16, swizzle 128>]>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Tile_View, Tile_TensorMap]>:$source, Variadic<I32>:$coordinates,
                       Tile_Smem:$destination, Tile_Ring:$ring, UnitAttr:$multicast);
  let assemblyFormat = [{
    $source `[` $coordinates `]` `,` $destination `via` $ring (`multicast` $multicast^)? attr-dict
    `:` type($source) `,` qualified(type($destination)) `,` qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Tile_CopyWindowsOp : Tile_Op<"copy_windows", [AttrSizedOperandSegments]> {
  let summary = "Starts a TMA copy of one tap of consecutive windows";
  let description = [{
    The tensor map has corners, and the tile is one panel with a row for each window. The
    coordinates are the first channel, where the first window starts, and its image. Each row is the
    pixel that lies `offsets` further on than the start of its window, or zero outside the tensor.

    ```mlir
    tile.copy_windows %map[%c, %w, %n] offsets [%tap], %a via %ring
        : !tile.tensor_map<f16, rank 3, box 128, swizzle 128>, !tile.smem<128x64xf16, swizzle 128>,
          !tile.ring<tma, 4 x [<128x64xf16, swizzle 128>]>
    ```
  }];
  let arguments = (ins Tile_TensorMap:$source, Variadic<I32>:$coordinates, Variadic<I32>:$offsets,
                       Tile_Smem:$destination, Tile_Ring:$ring, UnitAttr:$multicast);
  let assemblyFormat = [{
    $source `[` $coordinates `]` `offsets` `[` $offsets `]` `,` $destination `via` $ring
    (`multicast` $multicast^)? attr-dict `:` qualified(type($source)) `,`
    qualified(type($destination)) `,` qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Tile_CopyGatherOp : Tile_Op<"copy_gather", [SingleBlock]> {
  let summary = "Starts a cp.async copy of a tile from anywhere in a buffer";
  let description = [{
    The region is as for `tile.gather`, and always yields a condition. What it reads stays in L1,
    since windows overlap.

    ```mlir
    tile.copy_gather %buffer vector 8, %a via %ring : !tile.buffer<f16>,
        !tile.smem<128x64xf16, swizzle 128>, !tile.ring<cp_async, 4 x [<128x64xf16, swizzle 128>]> {
    ^bb0(%row: i32, %column: i32):
      tile.yield %offset, %inside : i32, i1
    }
    ```
  }];
  let arguments = (ins Tile_Buffer:$buffer, I32Attr:$vector, Tile_Smem:$destination,
                       Tile_Ring:$ring);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $buffer `vector` $vector `,` $destination `via` $ring attr-dict `:` qualified(type($buffer)) `,`
    qualified(type($destination)) `,` qualified(type($ring)) $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_CopyRowsOp : Tile_Op<"copy_rows"> {
  let summary = "Starts a cp.async copy of a tile whose rows lie anywhere in a view";
  let description = [{
    `rows` has the view's row for each row of the tile, which takes it from `column` on. What lies
    outside the view reads as zero. The ring may be a TMA ring, if all threads of a role fill this
    tile and no other.

    ```mlir
    tile.copy_rows %view[%rows, %k], %a via %ring : !tile.view<f16, align 8>,
        !tile.frag<128x1xi32, #rows>, !tile.smem<128x64xf16, swizzle 128>, !ring
    ```
  }];
  let arguments = (ins Tile_View:$source, Tile_Frag:$rows, I32:$column, Tile_Smem:$destination,
                       Tile_Ring:$ring);
  let assemblyFormat = [{
    $source `[` $rows `,` $column `]` `,` $destination `via` $ring attr-dict `:`
    qualified(type($source)) `,` qualified(type($rows)) `,` qualified(type($destination)) `,`
    qualified(type($ring))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// How threads share a tile's vectors. A row has few threads, so that each keeps few rows.
    static Layout getLayout(Point shape, int vector, int warps);
  }];
}

def Tile_CopyOutOp : Tile_Op<"copy_out"> {
  let summary = "Starts a TMA copy of a tile that the group has just stored";
  let description = [{
    It waits for the group's stores first. What lies outside the tensor is dropped.

    ```mlir
    tile.copy_out %stage, %map[%n, %m]
        : !tile.smem<64x64xf16, swizzle 128>, !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
    ```
  }];
  let arguments = (ins Tile_Smem:$source, Tile_TensorMap:$destination, Variadic<I32>:$coordinates);
  let assemblyFormat = [{
    $source `,` $destination `[` $coordinates `]` attr-dict `:` qualified(type($source)) `,`
    qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def Tile_DrainOp : Tile_Op<"drain"> {
  let summary = "Waits until outgoing copies have read their tiles";
  let description = [{
    The group's latest `leaving` copies may still be running; the others' tiles can be overwritten.

    ```mlir
    tile.drain leaving 1
    ```
  }];
  let arguments = (ins Tile_NaturalAttr:$leaving);
  let assemblyFormat = "`leaving` $leaving attr-dict";
}
