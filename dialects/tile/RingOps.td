// Rings: the multi-stage shared-memory channel from the producers of tiles to their consumers.

def Tile_RingOp : Tile_Op<"ring", [HasParent<"KernelOp">]> {
  let summary = "Makes a ring";
  let description = [{
    A producer runs `acquire`, `copy`, `commit`; a consumer runs `wait`, and later `release`. A
    stage of a TMA ring is free again once `consumers` warps have released it: in every block of the
    cluster, if it is `multicast`. The same threads fill and read a cp.async ring. They stay
    `stages - 1` commits ahead, and each `wait` frees the stage before.

    ```mlir
    %ring = tile.ring consumers 8 : !tile.ring<tma, 4 x [<128x64xf16, swizzle 128>]>
    ```
  }];
  let arguments = (ins OptionalAttr<Tile_IntAttr<1, 32>>:$consumers, UnitAttr:$multicast,
                       OptionalAttr<I32Attr>:$offset, OptionalAttr<I32Attr>:$barriers);
  let results = (outs Tile_Ring:$result);
  let assemblyFormat = [{
    oilist(`consumers` $consumers | `multicast` $multicast) attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

class Tile_RingStepOp<string mnemonic, Type type = Tile_AnyRing> : Tile_Op<mnemonic> {
  let arguments = (ins type:$ring);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

class Tile_RingStageOp<string mnemonic>
    : Tile_Op<mnemonic, [InferTypeOpAdaptor]> {
  let arguments = (ins Tile_AnyRing:$ring);
  let results = (outs Variadic<AnyTypeOf<[Tile_Smem, Tile_Tmem]>>:$tiles);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Tile_AcquireOp : Tile_RingStageOp<"acquire"> {
  let summary = "Waits for the next free stage, whose tiles must all be filled";
  let description = [{
    Several roles may fill one TMA ring. Each then acquires every stage, and fills the tiles that it
    uses.

    ```mlir
    %a, %b = tile.acquire %ring : !ring
    ```
  }];
}

def Tile_CommitOp : Tile_RingStepOp<"commit"> {
  let summary = "Ends the copies or products into the acquired stage";
  let description = [{
    ```mlir
    tile.commit %ring : !ring
    ```
  }];
}

def Tile_WaitOp : Tile_RingStageOp<"wait"> {
  let summary = "Waits until the next stage has arrived";
  let description = [{
    ```mlir
    %a, %b = tile.wait %ring : !ring
    ```
  }];
}

def Tile_ReleaseOp : Tile_RingStepOp<"release"> {
  let summary = "Gives back the oldest stage that this warp still holds";
  let description = [{
    ```mlir
    tile.release %ring : !ring
    ```
  }];
}

def Tile_SkipOp : Tile_Op<"skip"> {
  let summary = "Passes over stages that other consumers take";
  let description = [{
    The group holds no stage, and takes a turn before its next `wait`: a barrier's parity cannot
    tell apart rounds that are two apart.

    ```mlir
    tile.skip %ring, %steps : !ring
    ```
  }];
  let arguments = (ins Tile_Ring:$ring, I32:$count);
  let assemblyFormat = "$ring `,` $count attr-dict `:` qualified(type($ring))";
}

def Tile_CloseOp : Tile_RingStepOp<"close", Tile_Ring> {
  let summary = "Waits until nothing reads or fills the ring, so that its memory can be reused";
  let description = [{
    Every consumer runs it, after its last stage.

    ```mlir
    tile.close %ring : !ring
    ```
  }];
}
