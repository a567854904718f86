// What quantised products need beyond the other ops. Codes of 4 bits travel two to an `i8`.

def Tile_DequantizeOp : Tile_Op<"dequantize", [Pure, AttrSizedOperandSegments]> {
  let summary = "Turns part of an MMA operand of codes into one of wider floats";
  let description = [{
    Each value is `(code - zero) * scale`, computed in the result's type. The result starts at
    `column`, and the codes, the scales and the zeros at column 0; `block` columns share a scale.

    No data moves between threads, so within each 16 bytes the columns come out in another order.
    `prepared` codes are finite, and stored in the order that undoes this. Otherwise the other
    operand must be reordered in the same way, which leaves their product as it is.
    ```mlir
    %b = tile.dequantize %bytes[16] of i4 prepared times %scales block 128
        : (!tile.frag<64x32xi8, #codes>, !tile.frag<64x1xf16, #rows>) -> !tile.frag<64x16xf16, #b>
    ```
  }];
  let arguments = (ins Tile_Frag:$codes, Optional<Tile_Frag>:$zeros, Optional<Tile_Frag>:$scales,
                       TypeAttr:$codeType, Tile_NaturalAttr:$column, Tile_NaturalAttr:$block,
                       UnitAttr:$prepared);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = [{
    $codes `[` $column `]` `of` $codeType (`prepared` $prepared^)? (`less` $zeros^)?
    (`times` $scales^)? `block` $block attr-dict `:` functional-type(operands, $result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Where the element that thread 0 gets at `point` comes from.
    struct Source {
      /// The first byte of a word of codes, and which of that word's pairs, or single codes.
      Point word;
      int position;
      /// Of the scale and the zero.
      Point block;
    };
    Source getSource(Point point);
  }];
}

def Tile_ScaledMmaOp : Tile_Op<"scaled_mma", [AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "As `tile.mma` on fragments, where each block of codes has a scale";
  let description = [{
    The operands are 32 bytes deep. Their scales have a column for each block: one `f8E8M0FNU` for
    FP8 codes, and for FP4 codes two of those or four `f8E4M3FN`.
    ```mlir
    %d = tile.scaled_mma %a times %sa, %b times %sb, %c : (!a, !sa, !b, !sb, !acc) -> !acc
    ```
  }];
  let arguments = (ins Tile_Frag:$left, Tile_Frag:$leftScales, Tile_Frag:$right,
                       Tile_Frag:$rightScales, Tile_Frag:$accumulator);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = [{
    $left `times` $leftScales `,` $right `times` $rightScales `,` $accumulator attr-dict `:`
    functional-type(operands, $result)
  }];
  let hasVerifier = 1;
}

def Tile_AdvanceOp : Tile_Op<"advance", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Moves the start of a tile that is 16 bytes wide along its rows";
  let description = [{
    A copy moves 16 bytes of a row or more, which may be the scales of several stages. Only
    `tile.load` takes the result, and the distance must be a multiple of the columns that it reads.
    ```mlir
    %mine = tile.advance %scales by %columns : !tile.smem<128x8xf16, swizzle 16>
    ```
  }];
  let arguments = (ins Tile_Smem:$source, I32:$columns);
  let results = (outs Tile_Smem:$result);
  let assemblyFormat = "$source `by` $columns attr-dict `:` qualified(type($source))";
  let hasVerifier = 1;
}

def Tile_JoinOp : Tile_Op<"join", [Pure, SameTypeOperands]> {
  let summary = "Puts equal slices of a fragment together, row by row; no data moves";
  let description = [{
    ```mlir
    %c = tile.join %top, %bottom : (!half, !half) -> !tile.frag<128x128xf32, #acc>
    ```
  }];
  let arguments = (ins Variadic<Tile_Frag>:$pieces);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = "$pieces attr-dict `:` functional-type($pieces, $result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    Point getOrigin(int piece);
  }];
}

def Tile_ReduceSegmentsOp : Tile_Op<"reduce_segments", [Pure, SameOperandsAndResultType]> {
  let summary = "Replaces each element by the reduction of its segment of the row";
  let description = [{
    A segment's length is a power of two, and one warp holds all of it.
    ```mlir
    %largest = tile.reduce_segments maximumf %sizes every 16 : !acc
    ```
  }];
  let arguments = (ins AtomicRMWKindAttr:$kind, Tile_Frag:$input, I32Attr:$length);
  let results = (outs Tile_Frag:$result);
  let assemblyFormat = "$kind $input `every` $length attr-dict `:` qualified(type($input))";
  let hasVerifier = 1;
}
