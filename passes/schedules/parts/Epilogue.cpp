#include "passes/schedules/parts/Epilogue.h"

#include "dialects/graph/Moments.h"
#include "dialects/tile/Branches.h"
#include "passes/schedules/parts/PieceSums.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// Cuts `whole` into pieces of at most `piece`, row by row.
static void forEachPiece(Point whole, Point piece, function_ref<void(Point, Point)> visit) {
  for (int row = 0; row < whole.row; row += piece.row)
    for (int column = 0; column < whole.column; column += piece.column)
      visit({row, column},
            {std::min(piece.row, whole.row - row), std::min(piece.column, whole.column - column)});
}

Point Epilogue::bufferShape(const Results &results, const Layout &layout, bool isSlim) {
  Point span = layout.threadSpan(), whole = layout.shape();
  Point wanted{64, 128 / results.widestResultBytes};
  if (isSlim)
    (span.row < wanted.row && results.moments.empty() ? wanted.row : wanted.column) /= 2;
  return {std::min(std::max(wanted.row, span.row), whole.row),
          std::min(std::max(wanted.column, span.column), whole.column)};
}

int Epilogue::stagingBytes(const Results &results, const Layout &layout, bool isSlim) {
  Point shape = bufferShape(results, layout, isSlim);
  return 2 * llvm::alignTo(shape.row * shape.column * results.widestResultBytes, 1024);
}

bool Epilogue::canSumPieces(const Results &results, const Layout &layout) {
  Point shape = bufferShape(results, layout, /*isSlim=*/false);
  return results.moments.empty() ||
         (shape.row == graph::pieceRows && layout.shape().row % shape.row == 0 &&
          layout.window(shape).shape() == shape);
}

Epilogue::Epilogue(KernelBuilder &kernel, const Results &results, const Layout &layout,
                   const TilePlace &place)
    : kernel(kernel), results(results), layout(layout), place(place) {
  Point shape = bufferShape(results, layout, /*isSlim=*/false);
  bool cutsRows = layout.window(shape).shape() == shape;
  if (!cutsRows)
    shape = layout.shape();
  shape.column = results.slabColumns(layout, shape.column);
  if (int columns = results.tmaColumns(layout)) {
    shape.column = columns;
    storesRuns = true;
  }
  if (results.reducesRows)
    shape.column = layout.shape().column;
  forEachPiece(layout.shape(), shape, [&](Point origin, Point extent) {
    slabs.push_back({origin, extent,
                     FragmentEmitter(kernel, *results.op.getBody(),
                                     placementOf(layout.window(extent), origin))});
  });
}

Placement Epilogue::placementOf(const Layout &part, Point origin) const {
  Placement placement = place.placement(part, origin);
  auto product = dyn_cast<graph::Product>(*results.op);
  placement.findsUniformQuotients = product && !product.getA().getWindow();
  return placement;
}

void Epilogue::startRows() {
  if (results.leadingSums.empty() || !rowValues.empty())
    return;
  int registers = RowValues::countRegisters(results, layout);
  hasFinishedRows = registers > spareRegisters;
  spareRegisters -= hasFinishedRows ? 0 : registers;
  for (const Slab &slab : slabs)
    rowValues.try_emplace(slab.origin.row, kernel, results, slab.body.getPlacement().layout, place,
                          slab.origin.row);
  if (hasFinishedRows)
    for (auto &[row, values] : rowValues)
      values.finish();
}

void Epilogue::finishRows() {
  startRows();
  if (rowValues.empty())
    return;
  if (!hasFinishedRows) {
    for (auto &[row, values] : rowValues)
      values.finish();
    spareRegisters += RowValues::countRegisters(results, layout);
  }
  for (Slab &slab : slabs)
    rowValues.at(slab.origin.row).bindIn(slab.body);
}

void Epilogue::loadNextSlab() {
  Slab &slab = slabs[loadedSlabs++];
  if (results.period && loadedSlabs > 1)
    slab.body.shareLoads(slabs[loadedSlabs - 2].body);
  slab.loadRegisters = slab.body.prefetch();
  spareRegisters -= slab.loadRegisters;
}

void Epilogue::prefetch(int registers) {
  constexpr int firstGuess = 24;
  spareRegisters += registers;
  startRows();
  while (loadedSlabs < slabs.size() &&
         spareRegisters >= (loadedSlabs ? slabs[loadedSlabs - 1].loadRegisters : firstGuess))
    loadNextSlab();
}

void Epilogue::finish(ValueRange sums, Value memory, bool isSlim) {
  holdsAllSums = true;
  auto slice = [&](int index, Point origin, Point shape) {
    if (graph::isLogSumExp(results.op.getBody()->getArgument(index)))
      return kernel.slice(sums[index], {origin.row, 0}, {shape.row, 1});
    if (sums.size() > 1)
      return kernel.slice(sums[index], origin, shape);
    return kernel.slice(sums[0], origin + Point{0, index * layout.shape().column}, shape);
  };
  finishInSlabs(slice, memory, isSlim);
}

void Epilogue::finishInSlabs(Fetch fetch, Value memory, bool isSlim) {
  staging = memory;
  hasSlimStaging = isSlim;
  Block &scalars = *results.op.getBody();
  graph::RowUniformity uniformity(results.op);
  SmallVector<graph::StoreOp> stores, ofSharedRows;
  for (graph::StoreOp op : scalars.getOps<graph::StoreOp>())
    if (!op.getMoment() && !results.afterLeadingSums.contains(op))
      (uniformity.isRowUniform(op) && !results.reducesRows ? ofSharedRows : stores).push_back(op);
  finishRows();
  for (auto [index, slab] : llvm::enumerate(slabs)) {
    if (index == loadedSlabs)
      loadNextSlab();
    for (BlockArgument argument : scalars.getArguments())
      slab.body.bind(argument, fetch(argument.getArgNumber(), slab.origin, slab.shape));

    storeOnceForRow(slab, ofSharedRows);
    for (ArrayRef<graph::StoreOp> rest = stores; !rest.empty();)
      storeInWindow(slab, rest);
    // The registers that this slab is done with can take the loads of later ones.
    int sums = scalars.getNumArguments() * slab.body.getPlacement().layout.registerCount();
    prefetch(slab.loadRegisters + (holdsAllSums ? sums : 0));
  }
}

/// Of the slabs and blocks that share a row, the one with its first column stores for it.
void Epilogue::storeOnceForRow(const Slab &slab, ArrayRef<graph::StoreOp> stores) {
  if (stores.empty() || slab.origin.column > 0)
    return;
  kernel.when(kernel.indices.isNonNegative(-place.n.first), [&] {
    Slab inside = slab;
    storeAll(inside, stores);
  });
}

void Epilogue::storeAll(Slab &slab, ArrayRef<graph::StoreOp> stores) {
  // What the stores have in common would otherwise stay in registers, unpacked, past a barrier.
  Values rounded;
  for (graph::StoreOp op : storesRuns ? stores : stores.take_front(0))
    rounded.push_back(canStage(slab, op) ? evaluate(slab, op) : Value());
  for (size_t index = 0; !stores.empty(); ++index) {
    graph::StoreOp op = stores.consume_front();
    if (!stores.empty() && FragmentEmitter::shareWords(op, stores.front()))
      slab.body.storeWords(op, stores.consume_front());
    else
      store(slab, op, storesRuns ? rounded[index] : Value());
  }
}

Value Epilogue::evaluate(Slab &slab, graph::StoreOp op) {
  return slab.body.evaluate(op.getValue(), storageType(op.getTensorType().getElementType()));
}

void Epilogue::store(Slab &slab, graph::StoreOp op, Value values) {
  PieceSums sums(kernel, results, op);
  if (!canStage(slab, op) && !sums)
    return slab.body.store(op);
  values = values ? values : evaluate(slab, op);
  if (!canStage(slab, op)) {
    slab.body.store(op, values);
    return sums.addRegisters(values, place, slab.origin);
  }
  Point piece = bufferShape(results, layout, hasSlimStaging);
  forEachPiece(slab.shape, piece, [&](Point origin, Point shape) {
    Value buffer = stage(op, kernel.slice(values, origin, shape), slab.origin + origin);
    if (sums)
      sums.addStaged(buffer, layout.warpCount(), place, slab.origin + origin);
  });
}

Window Epilogue::windowOf(graph::StoreOp store) const {
  Window window(results.op, store);
  // TMA would put the columns past N somewhere inside the result.
  if (int64_t n = place.n.extent.constantTerm(); storesRuns && place.n.mayOverhang)
    window.end = std::min(window.end.value_or(n), n);
  return window;
}

/// Does and removes the first stores of `rest`, which have one window. A slab outside it skips
/// them, and the arithmetic behind them.
void Epilogue::storeInWindow(Slab &slab, ArrayRef<graph::StoreOp> &rest) {
  Window window = windowOf(rest.front());
  ArrayRef<graph::StoreOp> stores =
      rest.take_while([&](graph::StoreOp op) { return windowOf(op) == window; });
  rest = rest.drop_front(stores.size());
  if (results.reducesRows || (!window.first && !window.end))
    return storeAll(slab, stores);

  Dim left = place.n.first + slab.origin.column, right = left + slab.shape.column;
  Value overlaps =
      kernel.both(window.first ? kernel.indices.isNonNegative(right - 1 - *window.first) : Value(),
                  window.end ? kernel.indices.isNonNegative(*window.end - 1 - left) : Value());
  if (staging)
    claimBuffers();
  auto branch = [&](function_ref<void(Slab &)> body) {
    // What it computes is not there for later stores.
    Slab inside = slab;
    int before = staged;
    body(inside);
    // The buffers must go on alternating, whether or not this ran.
    if ((std::exchange(staged, before) - before) % 2)
      awaitBuffers();
    return Values();
  };
  // A run lies in one window. The sums then need not outlive the branch that takes them.
  bool excludesRest = storesRuns && window.end && llvm::all_of(rest, [&](graph::StoreOp op) {
                        return windowOf(op).first >= window.end;
                      });
  auto storeRest = [&](Slab &inside) {
    while (excludesRest && !rest.empty())
      storeInWindow(inside, rest);
  };
  kernel.choose(
      overlaps, [&] { return branch([&](Slab &inside) { storeAll(inside, stores); }); },
      [&] { return branch(storeRest); });
  std::prev(kernel.getInsertionPoint())->setAttr(apartAttr, kernel.getUnitAttr());
}

/// The previous tile may have ended in either buffer.
void Epilogue::claimBuffers() {
  if (!std::exchange(hasClaimedBuffers, true))
    awaitBuffers();
}

void Epilogue::awaitBuffers() {
  if (storesRuns)
    DrainOp::create(kernel, 0);
  else
    kernel.sync(SyncScope::Group);
}

bool Epilogue::canStage(const Slab &slab, graph::StoreOp store) const {
  int bytes = Memory::result(results.op, store.getTensor()).elementBytes();
  // The rows of a shared tile are whole 16 bytes.
  bool fillsRows = slab.shape.column * bytes % 16 == 0 || bytes > 1;
  return staging && hasStagedType(store) && fillsRows && slab.body.variesAlongRow(store) &&
         !store.getExtra() && !store.getMask() &&
         keepsRuns(store.getOffset(), results.op.getDomain().size() - 1, /*length=*/8);
}

Value Epilogue::stage(graph::StoreOp store, Value piece, Point origin) {
  auto frag = cast<FragType>(piece.getType());
  SmemType type = SmemType::get(frag.getShape(), frag.getElementType());
  Value buffer =
      kernel.reuse(staging, type, staged % 2 * stagingBytes(results, layout, hasSlimStaging) / 2);
  ++staged;

  if (results.storesWithTma || storesRuns) {
    Dim column = place.n.first + origin.column;
    auto runs = storesRuns ? ColumnRuns::of(results.op, store, results.ranges) : std::nullopt;
    Matrix result = runs ? runs->matrix : *Matrix::stored(results.op, store);
    // The previous tile may have ended in either buffer.
    DrainOp::create(kernel, std::exchange(hasClaimedBuffers, true) ? 1 : 0);
    StoreOp::create(kernel, piece, buffer);
    Value map = result.tensorMap(kernel, type);
    CopyOutOp::create(kernel, buffer, map,
                      result.tensorCoordinates(kernel, place.batch, place.m.first + origin.row,
                                               runs ? runs->columnOf(column) : column));
    return buffer;
  }
  // The barrier of the piece before this one has seen the last reads of this buffer.
  claimBuffers();
  StoreOp::create(kernel, piece, buffer);
  kernel.sync(SyncScope::Group);
  storeCoalesced(store, buffer, origin);
  return buffer;
}

void Epilogue::storeCoalesced(graph::StoreOp store, Value buffer, Point origin) {
  Point shape = cast<SmemType>(buffer.getType()).getShape();
  int warps = layout.warpCount(), threads = warps * warpSize;
  for (int vector = 8;; vector /= 2) {
    int threadsPerRow = std::gcd(shape.column / vector, threads);
    // A piece is whole MMA atoms, so single elements always come out even.
    if (shape.row % (threads / threadsPerRow))
      continue;
    Layout rows = rowMajorLayout(shape, vector, threadsPerRow, warps);
    FragmentEmitter body(kernel, *results.op.getBody(), placementOf(rows, origin));
    if (body.vectorFor(store) == vector)
      return body.store(store, kernel.load(buffer, {}, rows));
  }
}

void Epilogue::drain(KernelBuilder &kernel, const Results &results) {
  if (results.storesWithTma || results.tmaRun)
    DrainOp::create(kernel, 0);
}

} // namespace warpsmith::schedules
