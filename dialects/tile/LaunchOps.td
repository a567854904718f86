// What a kernel does about the kernels around it, its own grid, and the host.

def Tile_GridDepOp : Tile_Op<"grid_dep"> {
  let summary = "Overlaps this kernel with its neighbours on the stream";
  let description = [{
    A kernel that holds a `wait` may start while earlier ones still run. It returns when they have
    all ended, and until then a thread may touch only constants. The next kernel may start once
    every block has run `signal`, or has ended.

    ```mlir
    tile.grid_dep signal
    tile.grid_dep wait
    ```
  }];
  let arguments = (ins Tile_GridAction:$action);
  let assemblyFormat = "$action attr-dict";
}

def Tile_PrefetchOp : Tile_Op<"prefetch"> {
  let summary = "Starts to bring bytes into the L2 cache";
  let description = [{
    The offset and the size are multiples of 16.

    ```mlir
    tile.prefetch %weights[%offset], %size : !tile.buffer<i8>
    ```
  }];
  let arguments = (ins Tile_Buffer:$buffer, I32:$offset, I32:$size);
  let assemblyFormat = "$buffer `[` $offset `]` `,` $size attr-dict `:` qualified(type($buffer))";
}

def Tile_LeaveOp : Tile_Op<"leave", [HasParent<"KernelOp">]> {
  let summary = "Ends a cluster for which there is no work";
  let description = [{
    The condition is the same in all its threads.

    ```mlir
    tile.leave if %surplus
    ```
  }];
  let arguments = (ins I1:$condition);
  let assemblyFormat = "`if` $condition attr-dict";
}

def Tile_FaultOp : Tile_Op<"fault"> {
  let summary = "Tells the host that a check has failed, unless an earlier one has";
  let description = [{
    `check` is one more than the check's place in the manifest. The thread goes on. This is the one
    tile op that a scalar region may hold, and there each thread reports one of its elements.

    ```mlir
    tile.fault %record if %outside check %number value %index : !tile.buffer<i64>, i64
    ```
  }];
  let arguments = (ins Arg<Tile_Buffer, "", [MemRead, MemWrite]>:$record, I1:$condition,
                       I32:$check, AnyTypeOf<[I32, I64, F32]>:$value);
  let assemblyFormat = [{
    $record `if` $condition `check` $check `value` $value attr-dict `:` qualified(type($record))
    `,` type($value)
  }];
}
