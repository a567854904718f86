// The tile dialect's attributes and types.

#ifndef WARPSMITH_TILE_BASE_TD
#define WARPSMITH_TILE_BASE_TD

include "dialects/symbolic/SymBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::warpsmith::tile";
  let summary = "The program of one thread block";
  let description = [{
    A schedule states every layout and the order of every copy and product. Verifiers check them;
    nothing infers them. Scalars, loops and branches are `arith` and `scf`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::warpsmith::sym::SymDialect"
  ];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    /// The attribute that says what the loader passes for a kernel's argument.
    static constexpr ::llvm::StringLiteral sourceAttrName = "tile.from";
    void registerAttributesAndTypes();
  }];
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;

class Tile_Attr<string name, string spelling> : AttrDef<Tile_Dialect, name> {
  let mnemonic = spelling;
}

class Tile_Type<string name, string spelling> : TypeDef<Tile_Dialect, name> {
  let mnemonic = spelling;
}

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::warpsmith::tile";
}

class Tile_IntAttr<int lowest, int highest>
    : ConfinedAttr<I32Attr, [IntMinValue<lowest>, IntMaxValue<highest>]>;
def Tile_NaturalAttr : ConfinedAttr<I32Attr, [IntNonNegative]>;

def Tile_MemoryKind : Tile_Enum<"MemoryKind", "where a kernel's memory comes from", [
  I32EnumAttrCase<"Operand", 0, "operand">,
  I32EnumAttrCase<"Result", 1, "result">,
  I32EnumAttrCase<"Scratch", 2, "scratch">,
  I32EnumAttrCase<"Counters", 3, "counters">,
  I32EnumAttrCase<"Constant", 4, "constant">,
  I32EnumAttrCase<"Length", 5, "length">,
  I32EnumAttrCase<"Fault", 6, "fault">
]>;

def Tile_CopyEngine : Tile_Enum<"CopyEngine", "what fills a ring", [
  I32EnumAttrCase<"CpAsync", 0, "cp_async">,
  I32EnumAttrCase<"Tma", 1, "tma">
]>;

def Tile_SyncScope : Tile_Enum<"SyncScope", "the threads that meet at a barrier", [
  I32EnumAttrCase<"Group", 0, "group">,
  I32EnumAttrCase<"Role", 1, "role">,
  I32EnumAttrCase<"Cluster", 2, "cluster">
]>;

def Tile_TurnAction : Tile_Enum<"TurnAction", "a step in relaying the turn", [
  I32EnumAttrCase<"Take", 0, "take">,
  I32EnumAttrCase<"Pass", 1, "pass">
]>;

def Tile_GridAction : Tile_Enum<"GridAction", "a step in overlapping two kernels", [
  I32EnumAttrCase<"Signal", 0, "signal">,
  I32EnumAttrCase<"Wait", 1, "wait">
]>;

def Tile_LayoutAttr : Tile_Attr<"Layout", "layout"> {
  let summary = "a map from (warp, lane, register) to tile coordinates";
  let description = [{
    Each list holds the digits of that index, lowest first, as `size:(row step, column step)`.
    `Layout.h` has a worked example.

    ```mlir
    #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
    ```
  }];
  let parameters = (ins "::warpsmith::tile::Layout":$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Tile_MemoryAttr : Tile_Attr<"Memory", "memory"> {
  let summary = "global memory that the launch plan provides";
  let description = [{
    An operand or result of the op-kind, by number; a `constant`, which is an operand that no kernel
    writes; the kernel's own scratch space; its counters, which are zero at launch; the `length`
    that the model keeps in device memory; or the run's `fault` record. For example
    `#tile.memory<operand 1>`.
  }];
  let parameters = (ins EnumParameter<Tile_MemoryKind>:$kind, "unsigned":$index);
  let assemblyFormat = "`<` $kind $index `>`";
}

def Tile_CornersAttr : Tile_Attr<"Corners", "corners"> {
  let summary = "where the windows of a tensor map in im2col mode start";
  let description = [{
    Along each spatial axis, innermost first, they start at `lower` and every `strides` pixels
    after it, up to `upper` pixels beyond the last.

    ```mlir
    #tile.corners<[-1, -1] to [-1, -1] by [2, 2]>
    ```
  }];
  let parameters = (ins Sym_DimsParameter:$lower, Sym_DimsParameter:$upper,
                        ArrayRefParameter<"int64_t">:$strides);
  let assemblyFormat = "`<` $lower `to` $upper `by` ` ` `[` $strides `]` `>`";
}

def Tile_StridedAttr : Tile_Attr<"Strided", "strided"> {
  let summary = "the tensor that a tensor map describes";
  let description = [{
    Axes run from the innermost, which is dense and so has no stride. All figures count elements.
    With `corners`, the axes are the channels, the spatial axes and the images.

    ```mlir
    #tile.strided<<operand 0> + 0, extents [4096, m], strides [4096]>
    ```
  }];
  let parameters = (ins "MemoryAttr":$memory, Sym_DimParameter:$offset,
                        Sym_DimsParameter:$extents, Sym_DimsParameter:$strides,
                        OptionalParameter<"CornersAttr">:$corners);
  let assemblyFormat = [{
    `<` $memory `+` $offset `,` `extents` $extents `,` `strides` $strides
    (`,` `corners` $corners^)? `>`
  }];
  let genVerifyDecl = 1;
}

def Tile_Buffer : Tile_Type<"Buffer", "buffer"> {
  let summary = "global memory, indexed by element offset";
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
  let genVerifyDecl = 1;
}

def Tile_View : Tile_Type<"View", "view"> {
  let summary = "a bounded matrix in global memory";
  let description = [{
    Every row starts at a multiple of `alignment` elements, which is then the width of one copy.
  }];
  let parameters = (ins "::mlir::Type":$elementType, "int":$alignment);
  let assemblyFormat = "`<` $elementType `,` `align` $alignment `>`";
}

def Tile_TensorMap : Tile_Type<"TensorMap", "tensor_map"> {
  let summary = "a tensor as the TMA engine sees it";
  let description = [{
    The loader encodes it. One transfer moves a box of `boxRows` rows of `swizzle` bytes.

    ```mlir
    !tile.tensor_map<f16, rank 2, box 128, swizzle 128>
    ```
  }];
  let parameters = (ins "::mlir::Type":$elementType, "int":$rank, "int":$boxRows, "int":$swizzle);
  let assemblyFormat =
      "`<` $elementType `,` `rank` $rank `,` `box` $boxRows `,` `swizzle` $swizzle `>`";
  let genVerifyDecl = 1;
}

def Tile_Smem : Tile_Type<"Smem", "smem"> {
  let summary = "a swizzled tile in shared memory";
  let description = [{
    The tile is cut along its contiguous axis (the columns, or the rows if `transposed`) into
    panels `swizzle` bytes wide, and the 16-byte chunks of each panel are permuted as TMA and wgmma
    expect. A swizzle of 16 permutes nothing. A subview keeps its parent's distance between panels.

    ```mlir
    !tile.smem<128x64xf16, swizzle 128>
    !tile.smem<64x32xf16, swizzle 128, transposed, panel 8192>
    ```
  }];
  let parameters = (ins "int":$rows, "int":$columns, "::mlir::Type":$elementType, "int":$swizzle,
                        "bool":$transposed, "int":$panelStride);
  let builders = [
    TypeBuilderWithInferredContext<(ins "Point":$shape, "::mlir::Type":$elementType,
                                        CArg<"Axis", "Axis::Column">:$contiguous)>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    Point getShape() const { return {getRows(), getColumns()}; }
    Axis getContiguousAxis() const { return getTransposed() ? Axis::Row : Axis::Column; }
    /// Elements along the contiguous axis, and along the other.
    int getInnerExtent() const { return getShape()[getContiguousAxis()]; }
    int getOuterExtent() const { return getShape()[otherAxis(getContiguousAxis())]; }
    int getElementBytes() const { return getElementType().getIntOrFloatBitWidth() / 8; }
    int getPanelWidth() const { return getSwizzle() / getElementBytes(); }
    int getPanelCount() const { return getInnerExtent() / getPanelWidth(); }
    int getBytes() const { return getRows() * getColumns() * getElementBytes(); }
    /// Whether `getBytes` spans it. A subview may have gaps between its panels.
    bool isDense() const {
      return getPanelCount() == 1 || getPanelStride() == getOuterExtent() * getSwizzle();
    }
    /// The swizzle pattern repeats every eight rows.
    int getAlignment() const { return 8 * getSwizzle(); }
    SmemType withShape(Point shape) const;
    SmemType getTransposedType() const;
  }];
}

def Tile_Frag : Tile_Type<"Frag", "frag"> {
  let summary = "a tile in the registers of a group of warps";
  let description = [{
    Accumulators, MMA operands and reduced rows are all fragments; they differ in layout.

    ```mlir
    !tile.frag<64x8xf32, #layout>
    ```
  }];
  let parameters = (ins "::mlir::Type":$elementType, "LayoutAttr":$layoutAttr);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::mlir::Type":$elementType, "const Layout &":$layout), [{
      ::mlir::MLIRContext *context = elementType.getContext();
      return $_get(context, elementType, LayoutAttr::get(context, layout));
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    Layout getLayout() const { return getLayoutAttr().getValue(); }
    Point getShape() const { return getLayout().shape(); }
  }];
}

def Tile_Pending : Tile_Type<"Pending", "pending"> {
  let summary = "a wgmma result in flight";
  let description = [{
    Only `tile.mma` and `tile.await` take one, so nothing can read the registers too early.
  }];
  let parameters = (ins "FragType":$frag);
  let assemblyFormat = "`` $frag";
}

def Tile_Ring : Tile_Type<"Ring", "ring"> {
  let summary = "a multi-buffered channel of shared tiles";
  let description = [{
    Each stage holds one tile of every listed type. The lowering keeps the stage, the parity and the
    expected bytes.

    ```mlir
    !tile.ring<tma, 4 x [<128x64xf16, swizzle 128>, <256x64xf16, swizzle 128>]>
    ```
  }];
  let parameters = (ins EnumParameter<Tile_CopyEngine>:$engine, "int":$stages,
                        ArrayRefParameter<"SmemType">:$tiles);
  let assemblyFormat = "`<` $engine `,` $stages `x` ` ` `[` $tiles `]` `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Where tile `index` starts within a stage; one past the last gives the size of a stage.
    int getTileOffset(size_t index) const;
    int getStageBytes() const { return getTileOffset(getTiles().size()); }
    int getBytes() const { return getStages() * getStageBytes(); }
  }];
}

def Tile_Tmem : Tile_Type<"Tmem", "tmem"> {
  let summary = "a tile in tensor memory";
  let description = [{
    It holds sums of f32, a left operand of 16-bit floats, or the 8-bit scales of an operand's
    blocks.

    ```mlir
    !tile.tmem<128 x 256>
    !tile.tmem<128 x 64 x f16>
    !tile.tmem<192 x 16 x f8E4M3FN>
    ```
  }];
  let parameters = (ins "int":$rows, "int":$columns,
      DefaultValuedParameter<"::mlir::Type", "::mlir::Float32Type::get($_ctxt)">:$elementType);
  let assemblyFormat = "`<` $rows `x` $columns (`x` $elementType^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr int wordsPerLane = 512, allocationUnit = 32, scalesPerWord = 4;
    Point getShape() const { return {getRows(), getColumns()}; }
    bool holdsSums() const { return getElementType().isF32(); }
    bool holdsScales() const { return getElementType().isFloat(8); }
    /// Counted in the words of a lane: where `column` starts, the tile's size, and its alignment.
    int getOffset(int column) const;
    int getWords() const { return getOffset(getColumns()); }
    int getAlignment() const { return holdsSums() ? allocationUnit : holdsScales() ? 4 : 8; }
    /// The layout in which a warpgroup moves all rows of that many columns.
    Layout getLayout(int columns) const;
  }];
}

def Tile_TmemRing : Tile_Type<"TmemRing", "tmem_ring"> {
  let summary = "a multi-buffered channel of tiles in tensor memory";
  let parameters = (ins "int":$stages, ArrayRefParameter<"TmemType">:$tiles);
  let assemblyFormat = "`<` $stages `x` $tiles `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Where tile `index` starts within a stage; one past the last gives the words of a stage.
    int getTileOffset(size_t index) const;
    int getStageWords() const { return getTileOffset(getTiles().size()); }
    int getWords() const {
      return ::llvm::alignTo(getStages() * getStageWords(), TmemType::allocationUnit);
    }
  }];
}

def Tile_AnyRing : AnyTypeOf<[Tile_Ring, Tile_TmemRing]>;

#endif
