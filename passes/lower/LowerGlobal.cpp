// Global memory: indexed accesses, cp.async and TMA.

#include "passes/lower/InlinePtx.h"
#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

//===----------------------------------------------------------------------===//
// Indexed accesses
//===----------------------------------------------------------------------===//

void KernelLowering::lower(FetchOp op) {
  Value address = elementAt(builder, get(op.getBuffer()), op.getType(), getInt(op.getOffset()));
  auto load = LLVM::LoadOp::create(builder, heldAs(op.getType()), address);
  load.setInvariant(isReadOnly(op.getBuffer()));
  set(op, load);
}

void KernelLowering::lower(GatherOp op) {
  Type element = op.getType().getElementType();
  int bits = op.getVector() * element.getIntOrFloatBitWidth(), bytes = std::max(bits / 8, 1);
  bool readOnly = !op.getCoherent() && isReadOnly(op.getBuffer());
  Values words;
  for (const Values &place :
       unroll(*op.getBody(), op.getInputs(), op.getType().getLayout(), op.getVector())) {
    Displaced address = displacedElementAt(builder, get(op.getBuffer()), element, place[0]);
    if (place.size() == 2) {
      words.append(ptx::loadIf(builder, place[1], address, wordType(builder, bytes),
                               wordCount(bytes), readOnly));
    } else {
      auto load =
          LLVM::LoadOp::create(builder, accessType(builder, bytes),
                               advance(builder, address.pointer, constant(address.bytes)), bytes);
      load.setInvariant(readOnly);
      words.append(splitVector(builder, load));
    }
    if (bits < 8)
      words.back() = pickNibble(words.back(), place[0]);
  }
  setRegisters(op, words);
}

/// Integer sums and extremes are one instruction. The others retry until no thread came between.
static void combineAtomically(Builder &builder, arith::AtomicRMWKind kind, Value address,
                              Value value) {
  using Kind = arith::AtomicRMWKind;
  if (llvm::is_contained({Kind::addi, Kind::maxs, Kind::mins}, kind)) {
    auto how = kind == Kind::addi   ? LLVM::AtomicBinOp::add
               : kind == Kind::maxs ? LLVM::AtomicBinOp::max
                                    : LLVM::AtomicBinOp::min;
    LLVM::AtomicRMWOp::create(builder, how, address, value, LLVM::AtomicOrdering::monotonic,
                              "device");
    return;
  }
  Type bits = builder.getIntegerType(value.getType().getIntOrFloatBitWidth());
  Value first = LLVM::LoadOp::create(builder, bits, address);
  auto attempt = [&](OpBuilder &, Location, ValueRange state) {
    Value expected = state.front(), held = reinterpret(builder, expected, value.getType()).front();
    Value both = arith::getReductionOp(kind, builder, builder.getLoc(), held, value);
    Value wanted = reinterpret(builder, both, bits).front();
    auto differs = [&](Value other) {
      return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, expected, other);
    };
    Value seen = ptx::compareAndSwapIf(builder, differs(wanted), address, expected, wanted);
    scf::ConditionOp::create(builder, differs(seen), seen);
  };
  scf::WhileOp::create(builder, bits, first, attempt, [&](OpBuilder &, Location, ValueRange seen) {
    scf::YieldOp::create(builder, seen);
  });
}

void KernelLowering::lower(ScatterOp op) {
  FragType frag = op.getValue().getType();
  Type element = frag.getElementType();
  int bytes = op.getVector() * element.getIntOrFloatBitWidth() / 8, count = wordCount(bytes);
  Values words = getAs(op.getValue(), bytes ? wordType(builder, bytes) : builder.getI4Type());
  Value isFirst = isFirstHolder(frag.getLayout());
  for (auto [index, place] :
       llvm::enumerate(unroll(*op.getBody(), op.getInputs(), frag.getLayout(), op.getVector()))) {
    Displaced address = displacedElementAt(builder, get(op.getBuffer()), element, place[0]);
    ValueRange piece = ValueRange(words).slice(index * count, count);
    Value condition = isFirst;
    if (place.size() == 2)
      condition = isFirst ? Value(Int(builder, isFirst) & Int(builder, place[1])) : place[1];
    if (op.getCombine())
      emitIf(builder, condition, [&] {
        combineAtomically(builder, *op.getCombine(),
                          advance(builder, address.pointer, constant(address.bytes)),
                          reinterpret(builder, piece, element).front());
      });
    else if (!bytes)
      storeNibble(get(op.getBuffer()), place[0], piece.front(), condition);
    else if (condition)
      ptx::storeIf(builder, condition, address, piece);
    else
      LLVM::StoreOp::create(builder, joinVector(builder, piece),
                            advance(builder, address.pointer, constant(address.bytes)), bytes);
  }
}

//===----------------------------------------------------------------------===//
// Copies by the group's threads
//===----------------------------------------------------------------------===//

void KernelLowering::lower(ViewOp op) {
  Value origin = elementAt(builder, get(op.getBuffer()), op.getType().getElementType(),
                           getInt(op.getOffset()));
  lowered[op] = {origin, get(op.getOuterExtent()), get(op.getInnerExtent()), get(op.getPitch()),
                 get(op.getStep())};
}

KernelLowering::CopyShare KernelLowering::shareCopy(Value shared, int vector) {
  auto tile = cast<SmemType>(shared.getType());
  int threadsPerRow = std::gcd(tile.getInnerExtent() / vector, group.threads());
  int rows = llvm::alignTo(tile.getOuterExtent(), group.threads() / threadsPerRow);
  Layout layout = rowMajorLayout({rows, tile.getInnerExtent()}, vector, threadsPerRow, group.warps);
  return shareCopy(shared, vector, layout);
}

KernelLowering::CopyShare KernelLowering::shareCopy(Value shared, int vector,
                                                    const Layout &layout) {
  auto tile = cast<SmemType>(shared.getType());
  return {tile, vector, layout,
          sharedAddresses(shared, tile.getTransposed() ? layout.transposed() : layout, vector),
          threadPoint(layout)};
}

void KernelLowering::copyWithThreads(const CopyShare &share,
                                     function_ref<std::pair<Value, Int>(int)> locate) {
  const auto &[tile, vector, layout, destinations, mine] = share;
  int bytes = vector * tile.getElementBytes();
  auto inTile = [&](Point point, function_ref<void()> body) {
    if (point.row + layout.threadSpan().row <= tile.getOuterExtent())
      return body();
    emitIf(builder, (mine.row + point.row).isBelow(tile.getOuterExtent()), body);
  };

  Values loaded;
  for (auto [index, destination] : llvm::enumerate(destinations)) {
    Point point = layout.ofRegister(index * vector);
    auto [source, present] = locate(index);
    bool isAllOrNone = Value(present).getType().isInteger(1);
    if (bytes < 4) {
      loaded.append(ptx::loadIf(builder, isAllOrNone ? present : constant(0).isBelow(present),
                                {source}, wordType(builder, bytes), 1,
                                /*isReadOnly=*/!isDependent));
      continue;
    }
    auto cache = bytes == 16 ? NVVM::LoadCacheModifierKind::CG : NVVM::LoadCacheModifierKind::CA;
    inTile(point, [&] {
      if (isAllOrNone)
        return ptx::copyIf(builder, present, destination, source, bytes);
      NVVM::CpAsyncOp::create(builder, destination, source, bytes, cache, present);
    });
  }
  // cp.async moves at least four bytes. Narrower pieces pass through registers, all loads first.
  for (auto [index, value] : llvm::enumerate(loaded))
    inTile(layout.ofRegister(index * vector),
           [&] { LLVM::StoreOp::create(builder, value, destinations[index], bytes); });
}

void KernelLowering::copyFromView(CopyOp op) {
  SmemType tile = op.getDestination().getType();
  Type element = tile.getElementType();
  int vector = cast<ViewType>(op.getSource().getType()).getAlignment();
  Values view = lowered.at(op.getSource());
  Int outerExtent(builder, view[1]), innerExtent(builder, view[2]);
  Int pitch(builder, view[3]), step(builder, view[4]);

  CopyShare share = shareCopy(op.getDestination(), vector);
  Int inner = getInt(op.getCoordinates()[0]) + share.mine.column;
  Int outer = getInt(op.getCoordinates()[1]) + share.mine.row;
  Value first = elementAt(builder, view[0], element, outer.toI64() * pitch + inner.toI64() * step);
  copyWithThreads(share, [&](int index) {
    Point point = share.layout.ofRegister(index * vector);
    Value source = elementAt(builder, first, element, pitch * point.row + step * point.column);
    Int inRow = (innerExtent - inner - point.column).clamped(0, vector) * tile.getElementBytes();
    return std::pair(source, (outer + point.row).isBelow(outerExtent).select(inRow, constant(0)));
  });
}

void KernelLowering::lower(CopyRowsOp op) {
  SmemType tile = op.getDestination().getType();
  int vector = op.getSource().getType().getAlignment();
  Values view = lowered.at(op.getSource());
  Int rowCount(builder, view[1]), columnCount(builder, view[2]), pitch(builder, view[3]);
  Layout layout = CopyRowsOp::getLayout(tile.getShape(), vector, group.warps);
  CopyShare share = shareCopy(op.getDestination(), vector, layout);
  Int column = getInt(op.getColumn()) + share.mine.column;
  Value first = elementAt(builder, view[0], tile.getElementType(), column.toI64());
  // Pinned, or the address of each row would leave the loop and take two more registers.
  Values rows = ptx::pin(builder, getElements(op.getRows()));
  copyWithThreads(share, [&](int index) {
    Point point = layout.ofRegister(index * vector);
    Int row(builder, rows[*op.getRows().getType().getLayout().findRegister({point.row, 0})]);
    Int inRow = (columnCount - column - point.column).clamped(0, vector) * tile.getElementBytes();
    Int isInside(builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, row, rowCount));
    return std::pair(
        elementAt(builder, first, tile.getElementType(), row.toI64() * pitch + point.column),
        isInside.select(inRow, constant(0)));
  });
}

void KernelLowering::lower(CopyGatherOp op) {
  CopyShare share = shareCopy(op.getDestination(), op.getVector());
  auto places = unroll(*op.getBody(), {}, share.layout, share.vector);
  copyWithThreads(share, [&](int index) {
    Int offset(builder, places[index][0]), isInside(builder, places[index][1]);
    return std::pair(elementAt(builder, get(op.getBuffer()), share.tile.getElementType(), offset),
                     isInside);
  });
}

//===----------------------------------------------------------------------===//
// Copies by TMA
//===----------------------------------------------------------------------===//

void KernelLowering::forEachPanel(Value tile, ValueRange coordinates,
                                  function_ref<void(Value, ValueRange)> transfer) {
  auto type = cast<SmemType>(tile.getType());
  for (int panel = 0; panel < type.getPanelCount(); ++panel) {
    Values box = flatten(coordinates);
    box.front() = Int(builder, box.front()) + panel * type.getPanelWidth();
    transfer(advance(builder, get(tile), constant(panel * type.getPanelStride())), box);
  }
}

void KernelLowering::requestBox(Value map, ValueRange coordinates, ValueRange offsets, Value panel,
                                Value ring, bool multicast) {
  Value barrier = fullBarrier(rings[ring], read(rings[ring].filling.stage));
  Value everyBlock = multicast ? Int(builder, (1 << kernel.getCluster()) - 1, 16) : Value();
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      builder, multicast ? inCluster(builder, panel) : panel, get(map), coordinates, barrier,
      offsets, everyBlock, Value(),
      offsets.empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/!multicast, nullptr, Value());
}

void KernelLowering::lower(CopyOp op) {
  if (isa<ViewType>(op.getSource().getType()))
    return copyFromView(op);
  forEachPanel(op.getDestination(), op.getCoordinates(), [&](Value panel, ValueRange box) {
    requestBox(op.getSource(), box, {}, panel, op.getRing(), op.getMulticast());
  });
}

void KernelLowering::lower(CopyWindowsOp op) {
  Values offsets = flatten(op.getOffsets());
  for (Value &offset : offsets)
    offset = builder.createOrFold<arith::TruncIOp>(builder.getI16Type(), offset);
  requestBox(op.getSource(), flatten(op.getCoordinates()), offsets, get(op.getDestination()),
             op.getRing(), op.getMulticast());
}

void KernelLowering::lower(CopyOutOp op) {
  publish();
  emitIf(builder, thread().equals(0), [&] {
    forEachPanel(op.getSource(), op.getCoordinates(), [&](Value panel, ValueRange box) {
      NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(builder, get(op.getDestination()), panel,
                                                         box, Value(), NVVM::TMAStoreMode::TILE,
                                                         Value());
    });
    NVVM::CpAsyncBulkCommitGroupOp::create(builder);
  });
}

void KernelLowering::lower(DrainOp op) {
  emitIf(builder, thread().equals(0), [&] {
    NVVM::CpAsyncBulkWaitGroupOp::create(builder, op.getLeaving(), builder.getUnitAttr());
  });
  sync(SyncScope::Group);
}

} // namespace warpsmith::lower
