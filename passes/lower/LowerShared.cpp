// Shared tiles: their addresses, and moving fragments in and out of them.

#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

Value KernelLowering::sharedAt(int offset, int bytes) {
  return advance(builder, sharedBase, Int(builder, group.index) * bytes + offset);
}

void KernelLowering::lower(AllocOp op) {
  set(op, sharedAt(*op.getOffset(), op.getType().getBytes()));
}

void KernelLowering::lower(ReuseOp op) {
  set(op, advance(builder, get(op.getSource()), constant(op.getByteOffset())));
}

/// An element's byte offset is the sum of two parts. `pattern` is its place, before swizzling,
/// among the eight rows of a panel over which the swizzle repeats; `block` is where those start.
template <typename Integer, typename Coordinates>
static Integer patternOffset(SmemType tile, Coordinates point) {
  Axis inner = tile.getContiguousAxis();
  return point[otherAxis(inner)] % 8 * tile.getSwizzle() +
         point[inner] % tile.getPanelWidth() * tile.getElementBytes();
}

template <typename Integer, typename Coordinates>
static Integer blockOffset(SmemType tile, Coordinates point) {
  Axis inner = tile.getContiguousAxis();
  return point[otherAxis(inner)] / 8 * tile.getAlignment() +
         point[inner] / tile.getPanelWidth() * tile.getPanelStride();
}

template <typename Integer>
static Integer swizzled(SmemType tile, Integer pattern) {
  return pattern ^ (pattern / 128 & (tile.getSwizzle() / 16 - 1)) * 16;
}

void KernelLowering::lower(SubviewOp op) {
  ThreadPoint origin{getInt(op.getRow()), getInt(op.getColumn())};
  set(op, advance(builder, get(op.getSource()), blockOffset<Int>(op.getType(), origin)));
}

Values KernelLowering::sharedAddresses(Value tile, const Layout &layout, int vector, Point origin) {
  auto type = cast<SmemType>(tile.getType());
  int threadBits = 0;
  for (int warp = 0; warp < layout.warpCount(); ++warp)
    for (int lane = 0; lane < warpSize; ++lane)
      threadBits |= patternOffset<int>(type, layout.ofWarp(warp) + layout.ofLane(lane));

  auto offsetOf = [&](ThreadPoint point) {
    return blockOffset<Int>(type, point) + swizzled(type, patternOffset<Int>(type, point));
  };
  ThreadPoint mine = threadPoint(layout);
  Int threadOffset = offsetOf(mine);
  Values addresses;
  for (int index = 0; index < layout.registerCount(); index += vector) {
    Point point = layout.ofRegister(index) + origin;
    int pattern = patternOffset<int>(type, point);
    if (pattern & threadBits) {
      Int offset = offsetOf({mine.row + point.row, mine.column + point.column});
      addresses.push_back(advance(builder, get(tile), offset));
      continue;
    }
    // Without carries the swizzle distributes, so registers share a few bases and differ by
    // constants that fit in the instruction.
    Value base = advance(builder, get(tile), threadOffset ^ swizzled(type, pattern));
    addresses.push_back(advance(builder, base, constant(blockOffset<int>(type, point))));
  }
  return addresses;
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// The most elements along `axis` that every digit and `origin` leave aligned, up to `widest`.
static int alignmentAlong(Axis axis, ArrayRef<Digits> digitLists, Point origin, int widest) {
  int alignment = std::gcd(widest, origin[axis]);
  for (const Digits &digits : digitLists)
    for (Digit digit : digits)
      alignment = std::gcd(alignment, digit.step[axis]);
  return alignment;
}

/// The register digits that are left when the lowest `count` registers are taken as one.
static std::optional<Digits> dropLowest(ArrayRef<Digit> registers, int count) {
  Digits rest(registers);
  for (Digit &digit : rest) {
    int taken = std::gcd(count, digit.size);
    if (taken != count && taken != digit.size)
      return std::nullopt;
    digit = {digit.size / taken, digit.step * taken};
    count /= taken;
  }
  llvm::erase_if(rest, [](Digit digit) { return digit.size == 1; });
  return count == 1 ? std::optional(rest) : std::nullopt;
}

static int widestVector(SmemType tile, const Layout &layout, Point origin) {
  Axis axis = tile.getContiguousAxis();
  int vector = std::gcd(layout.runLength(axis), 16 / tile.getElementBytes());
  Digits rest = *dropLowest(layout.registers(), vector);
  return alignmentAlong(axis, {rest, Digits(layout.lanes()), Digits(layout.warps())}, origin,
                        vector);
}

namespace {
/// How ldmatrix or stmatrix moves a fragment: each word is part of an 8 x 16-byte matrix, and each
/// instruction moves `matrices` of them.
struct MatrixTransfer {
  int matrices;
  bool transposes;
  /// One register per instruction: the row whose address this lane supplies.
  Layout rows;

  NVVM::MMALayout order() const { return transposes ? NVVM::MMALayout::col : NVVM::MMALayout::row; }
};
} // namespace

static std::optional<MatrixTransfer> matchMatrices(SmemType tile, const Layout &layout,
                                                   Point origin) {
  int perWord = 4 / tile.getElementBytes();
  Axis inner = tile.getContiguousAxis(), along = layout.ofLane(1).row ? Axis::Row : Axis::Column;
  Digits quads{{4, Point::along(along, perWord)}, {8, Point::along(otherAxis(along), 1)}};
  if (!perWord || layout.lanes() != ArrayRef(quads) || layout.runLength(along) % perWord ||
      (along != inner && perWord != 2))
    return std::nullopt;

  Digits words = *dropLowest(layout.registers(), perWord);
  int chunk = 4 * perWord;
  if (alignmentAlong(inner, {words, Digits(layout.warps())}, origin, chunk) != chunk)
    return std::nullopt;
  int matrices = 4;
  while (!dropLowest(words, matrices))
    matrices /= 2;
  auto matrixAt = [&](int index) {
    return index < matrices ? layout.ofRegister(index * perWord) : Point{};
  };
  Digits lanes{{8, Point::along(otherAxis(inner), 1)}, {2, matrixAt(1)}, {2, matrixAt(2)}};
  return MatrixTransfer{matrices, along != inner,
                        Layout(*dropLowest(words, matrices), lanes, layout.warps())};
}

static NVVM::LdStMatrixShapeAttr eightByEight(Builder &builder) {
  return builder.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8);
}

void KernelLowering::lower(LoadOp op) {
  SmemType tile = op.getSource().getType();
  Layout layout = op.getType().getLayout();
  Point origin{int(op.getRow()), int(op.getColumn())};
  Values registers;

  if (auto transfer = op.getRank() ? std::nullopt : matchMatrices(tile, layout, origin)) {
    Type words = builder.getI32Type();
    if (transfer->matrices > 1)
      words = LLVM::LLVMStructType::getLiteral(builder.getContext(),
                                               SmallVector<Type>(transfer->matrices, words));
    for (Value address : sharedAddresses(op.getSource(), transfer->rows, 1, origin))
      registers.append(
          splitStruct(builder, NVVM::LdMatrixOp::create(builder, words, address, transfer->matrices,
                                                        transfer->order(), eightByEight(builder),
                                                        NVVM::LdStMatrixEltType::B16)));
    return setRegisters(op, registers);
  }

  int vector = widestVector(tile, layout, origin), bytes = vector * tile.getElementBytes();
  for (Value address : sharedAddresses(op.getSource(), layout, vector, origin)) {
    if (op.getRank())
      address = inPeer(builder, address, get(op.getRank()));
    registers.append(splitVector(
        builder, LLVM::LoadOp::create(builder, accessType(builder, bytes), address, bytes)));
  }
  setRegisters(op, registers);
}

void KernelLowering::lower(StoreOp op) {
  SmemType tile = op.getDestination().getType();
  Layout layout = op.getValue().getType().getLayout();

  if (auto transfer =
          target.has(Feature::StMatrix) ? matchMatrices(tile, layout, {}) : std::nullopt) {
    Values words = getAs(op.getValue(), builder.getI32Type());
    for (auto [index, address] :
         llvm::enumerate(sharedAddresses(op.getDestination(), transfer->rows, 1)))
      NVVM::StMatrixOp::create(
          builder, address, ValueRange(words).slice(index * transfer->matrices, transfer->matrices),
          transfer->order(), eightByEight(builder), NVVM::LdStMatrixEltType::B16);
    return;
  }

  int vector = widestVector(tile, layout, {}), bytes = vector * tile.getElementBytes();
  Values words = getAs(op.getValue(), wordType(builder, bytes));
  int count = wordCount(bytes);
  for (auto [index, address] :
       llvm::enumerate(sharedAddresses(op.getDestination(), layout, vector)))
    LLVM::StoreOp::create(builder,
                          joinVector(builder, ValueRange(words).slice(index * count, count)),
                          address, bytes);
}

void KernelLowering::lower(GatherSharedOp op) {
  SmemType tile = op.getSource().getType();
  int bytes = op.getVector() * tile.getElementBytes();
  Values registers;
  for (const Values &place : unroll(*op.getBody(), {}, op.getType().getLayout(), op.getVector())) {
    Value base =
        op.getPeers() ? inPeer(builder, get(op.getSource()), place[1]) : get(op.getSource());
    Value address = advance(builder, base, Int(builder, place[0]) * tile.getElementBytes());
    registers.append(splitVector(
        builder, LLVM::LoadOp::create(builder, accessType(builder, bytes), address, bytes)));
  }
  setRegisters(op, registers);
}

void KernelLowering::lower(ScatterSharedOp op) {
  SmemType tile = op.getDestination().getType();
  Layout layout = op.getValue().getType().getLayout();
  int bytes = op.getVector() * tile.getElementBytes(), count = wordCount(bytes);
  Values words = getAs(op.getValue(), wordType(builder, bytes));
  for (auto [index, place] : llvm::enumerate(unroll(*op.getBody(), {}, layout, op.getVector()))) {
    Value address =
        advance(builder, get(op.getDestination()), Int(builder, place[0]) * tile.getElementBytes());
    Value vector = joinVector(builder, ValueRange(words).slice(index * count, count));
    emitIf(builder, place.size() == 2 ? place[1] : Value(),
           [&] { LLVM::StoreOp::create(builder, vector, address, bytes); });
  }
}

void KernelLowering::publish() {
  fenceAsyncProxy(builder);
  sync(SyncScope::Group);
}

void KernelLowering::lower(PublishOp) { publish(); }

} // namespace warpsmith::lower
