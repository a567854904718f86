// Kernels, the roles of their warps, and how those wait for each other.

def Tile_KernelOp : Tile_Op<"kernel", [
    FunctionOpInterface, IsolatedFromAbove, SingleBlock, NoTerminator,
    HasParent<"::mlir::ModuleOp">]> {
  let summary = "One thread block's program, and how to launch it";
  let description = [{
    Each argument says with `tile.from` what the loader passes: memory, a strided tensor to encode
    as a tensor map, or the value of an expression. `grid` counts clusters; it may use the symbol
    `$sms`, the card's number of SMs. `scratch_bytes` and `counters` ask for private global memory.
    If `grid` uses the symbol `$phase`, the kernel is launched `phases` times.

    ```mlir
    tile.kernel @scale(%x: !tile.buffer<f32> {tile.from = #tile.memory<operand 0>},
                       %n: i32 {tile.from = #sym.dim<n>})
        attributes {target = "sm_80", warps = 4 : i32, grid = #sym.dim<n>} {
    }
    ```
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name,
    TypeAttrOf<FunctionType>:$function_type,
    OptionalAttr<DictArrayAttr>:$arg_attrs,
    OptionalAttr<DictArrayAttr>:$res_attrs,
    StrAttr:$target,
    Tile_IntAttr<1, 32>:$warps,
    Sym_DimAttr:$grid,
    DefaultValuedAttr<Tile_IntAttr<1, 8>, "1">:$cluster,
    DefaultValuedAttr<Tile_IntAttr<1, 32>, "1">:$blocks_per_sm,
    OptionalAttr<Sym_DimAttr>:$scratch_bytes,
    OptionalAttr<Sym_DimAttr>:$counters,
    OptionalAttr<I32Attr>:$shared_bytes,
    DefaultValuedOptionalAttr<Tile_IntAttr<2, 32>, "2">:$phases);
  let regions = (region AnyRegion:$body);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral smCountSymbol = "$sms";
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return {}; }
    ::mlir::Region *getCallableRegion() { return &getBody(); }
    ::mlir::Attribute getSource(unsigned argument) {
      return getArgAttr(argument, TileDialect::sourceAttrName);
    }
    /// Whether it may start before the kernel in front of it has ended.
    bool isDependent();
    /// Of a buffer or a tensor map.
    bool isConstant(::mlir::Value memory);
    /// The ops that need a `tile.grid_dep wait` in front of them and have none.
    ::llvm::SmallVector<::mlir::Operation *> getAccessesBeforeWait();
  }];
}

def Tile_RolesOp : Tile_Op<"roles", [
    SingleBlock, NoTerminator, NoRegionArguments, RecursiveMemoryEffects, HasParent<"KernelOp">]> {
  let summary = "Splits the block's warps into roles";
  let description = [{
    The body holds only `tile.role`s, which take the warps in order. The kernel's first
    `tile.roles` readies the rings made before it.

    ```mlir
    tile.roles {
      tile.role 1 x 4 warps registers 40 single { ^bb0(%group: i32): }
      tile.role 2 x 4 warps registers 232 { ^bb0(%group: i32): }
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$region attr-dict";
  let hasRegionVerifier = 1;
}

// Its effects are left unknown, so that an idle role is not erased as dead: it still holds warps.
def Tile_RoleOp : Tile_Op<"role", [SingleBlock, NoTerminator, HasParent<"RolesOp">]> {
  let summary = "What some groups of warps do";
  let description = [{
    Each of `groups` groups runs the body, given its own number. Fragments, barriers and allocations
    in the body belong to one group. With `single`, one thread runs it. `registers` moves the
    role's threads to that many registers each. Roles may share the last warpgroup if they agree.
  }];
  let arguments = (ins Tile_IntAttr<1, 32>:$groups, Tile_IntAttr<1, 32>:$warps,
                       OptionalAttr<I32Attr>:$registers, UnitAttr:$single);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $groups `x` $warps `warps` oilist(`registers` $registers | `single` $single) $region attr-dict
  }];
  let hasRegionVerifier = 1;
}

def Tile_WorkOp : Tile_Op<"work", [
    SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "Runs over this cluster's share of the work";
  let description = [{
    Items are dealt to the grid's clusters in turn. With `alternating`, the groups of the role deal
    their cluster's items among themselves again.

    ```mlir
    tile.work %tiles { ^bb0(%tile: i32): }
    ```
  }];
  let arguments = (ins I32:$count, UnitAttr:$alternating);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count (`alternating` $alternating^)? $region attr-dict";
  let hasVerifier = 1;
}

def Tile_ClusterIndexOp : Tile_Op<"cluster_index", [Pure]> {
  let summary = "This cluster's place in the grid; without clusters, this block's";
  let description = [{
    ```mlir
    %tile = tile.cluster_index
    ```
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_RankOp : Tile_Op<"rank", [Pure]> {
  let summary = "This block's place in its cluster";
  let description = [{
    ```mlir
    %rank = tile.rank
    ```
  }];
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_SyncOp : Tile_Op<"sync"> {
  let summary = "A barrier that also orders shared memory";
  let description = [{
    Outside any role, the group is the whole block.

    ```mlir
    tile.sync group
    ```
  }];
  let arguments = (ins Tile_SyncScope:$scope);
  let assemblyFormat = "$scope attr-dict";
  let hasVerifier = 1;
}

def Tile_TurnOp : Tile_Op<"turn"> {
  let summary = "Relays a turn around the groups of a role";
  let description = [{
    Group 0 has the turn first. `take` waits for it, and `pass` hands it to the next group.

    ```mlir
    tile.turn take
    tile.turn pass
    ```
  }];
  let arguments = (ins Tile_TurnAction:$action);
  let assemblyFormat = "$action attr-dict";
  let hasVerifier = 1;
}

def Tile_TicketOp : Tile_Op<"ticket"> {
  let summary = "Tells the last of several blocks that it is the last";
  let description = [{
    `arrivals` blocks draw from one counter. The last sees everything that the others stored before
    they drew, and nobody waits.

    ```mlir
    %last = tile.ticket %counters[%tile] of %splits : !tile.buffer<i32>
    ```
  }];
  let arguments = (ins Tile_Buffer:$counters, I32:$index, I32:$arrivals,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs I1:$isLast);
  let assemblyFormat =
      "$counters `[` $index `]` `of` $arrivals attr-dict `:` qualified(type($counters))";
  let hasVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [
    Pure, Terminator, ParentOneOf<["MapOp", "GatherOp", "ScatterOp", "CopyGatherOp",
                                   "GatherSharedOp", "ScatterSharedOp"]>]> {
  let summary = "Ends a scalar region";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict $values `:` type($values)";
}
