#include "passes/schedules/FragmentEmitter.h"

#include "dialects/graph/Checks.h"
#include "dialects/graph/RowStatistics.h"
#include "dialects/tile/Faults.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

//===----------------------------------------------------------------------===//
// What varies along which axis
//===----------------------------------------------------------------------===//

FragmentEmitter::FragmentEmitter(KernelBuilder &kernel, Block &body, Placement placement)
    : kernel(kernel), body(body), placement(std::move(placement)), code(body) {
  for (Operation &op : body)
    variations[&op] = variation(&op);
}

static Dim ofEachElement(const Indices &indices, const Placement &placement,
                         const Dim &expression) {
  return indices.simplify(
      indices.assumed.refine(expression).substituteCoordinates(placement.coordinates));
}

Dim FragmentEmitter::place(const Dim &expression) const {
  return placement.withUniformQuotients(ofEachElement(kernel.indices, placement, expression));
}

graph::Address FragmentEmitter::place(graph::Address address) const {
  auto becomesUniform = [&](const Dim &expression) {
    return placement.findsUniformQuotients &&
           place(expression) != ofEachElement(kernel.indices, placement, expression);
  };
  bool isUniform = becomesUniform(address.offset);
  SetVector<Value> parts;
  if (address.extra)
    parts.insert(address.extra);
  for (size_t part = 0; part < parts.size(); ++part) {
    if (auto index = parts[part].getDefiningOp<graph::IndexOp>())
      isUniform |= becomesUniform(index.getValue());
    else if (Operation *op = parts[part].getDefiningOp())
      parts.insert_range(op->getOperands());
  }

  address.offset = place(address.offset);
  for (Dim &guard : address.guards)
    guard = place(guard);
  // `confine` guards only the axes along which an access varies. With a uniform quotient it does
  // not, and yet the whole fragment may lie past the extent.
  for (const Span &span : {placement.rows, placement.columns})
    if (isUniform && span.mayOverhang)
      address.guards.push_back(kernel.indices.simplify(span.extent - 1 - span.first));
  return address;
}

FragmentEmitter::Varies FragmentEmitter::variation(Value value) const {
  Operation *op = value.getDefiningOp();
  return op ? variations.at(op) : byRowAnd(!graph::isLogSumExp(value));
}

FragmentEmitter::Varies FragmentEmitter::byRowAnd(bool alongRow) const {
  return placement.along == Axis::Column ? Varies{true, alongRow} : Varies{alongRow, true};
}

FragmentEmitter::Varies FragmentEmitter::variation(Operation *op) const {
  if (auto reduce = dyn_cast<graph::RowReduceOp>(op))
    return byRowAnd(reduce.getSegment() != 0);
  Varies varies;
  if (isa<graph::StoreOp>(op))
    varies = byRowAnd(bool(cast<graph::OpKind>(body.getParentOp()).getTiedOperand(0)));
  if (isa<graph::RowScanOp>(op))
    varies = {true, true};
  for (Value operand : op->getOperands())
    varies = varies | variation(operand);
  for (const Dim &expression : graph::getExpressions(op)) {
    Dim placed = kernel.indices.expand(place(expression));
    varies = varies | Varies{placed.dependsOn(Indices::rowCoordinate),
                             placed.dependsOn(Indices::columnCoordinate)};
  }
  return varies;
}

bool FragmentEmitter::variesAlongRow(graph::StoreOp op) const {
  return placement.along == Axis::Column ? variations.at(op).byColumn : variations.at(op).byRow;
}

Layout FragmentEmitter::layoutFor(Varies varies) const {
  Layout layout = varies.byRow ? placement.layout : placement.layout.collapsed(Axis::Row);
  return varies.byColumn ? layout : layout.collapsed(Axis::Column);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

SmallVector<Value> FragmentEmitter::leavesOf(ArrayRef<Value> roots) {
  SmallVector<Value> leaves;
  SetVector<Value> reached(roots.begin(), roots.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (!value)
      continue;
    Operation *op = value.getDefiningOp();
    if (frags.contains(value) || isa<graph::LoadOp, graph::RowReduceOp>(op))
      leaves.push_back(value);
    else
      reached.insert(op->operand_begin(), op->operand_end());
  }
  return leaves;
}

Values FragmentEmitter::fragsOf(ArrayRef<Value> leaves) {
  Values result;
  for (Value leaf : leaves) {
    if (!frags.contains(leaf)) {
      auto load = leaf.getDefiningOp<graph::LoadOp>();
      bind(leaf, load ? this->load(load) : emitReduce(leaf.getDefiningOp<graph::RowReduceOp>()));
    }
    result.push_back(frags.at(leaf));
  }
  return result;
}

FragmentEmitter::Scalars FragmentEmitter::compute(ArrayRef<Value> roots, ArrayRef<Value> leaves,
                                                  ValueRange elements) {
  Scalars scalars;
  for (auto [leaf, element] : llvm::zip_equal(leaves, elements)) {
    auto load = leaf.getDefiningOp<graph::LoadOp>();
    Type stored = load ? load.getTensorType().getElementType() : element.getType();
    scalars[leaf] = widen(kernel, element, stored, leaf.getType());
  }

  DenseSet<Value> needed(roots.begin(), roots.end());
  SmallVector<Operation *> order;
  for (Operation &op : llvm::reverse(body)) {
    if (op.getNumResults() == 0 || !needed.contains(op.getResult(0)) ||
        scalars.contains(op.getResult(0)))
      continue;
    needed.insert(op.operand_begin(), op.operand_end());
    order.push_back(&op);
  }
  for (Operation *op : llvm::reverse(order)) {
    Value scalar;
    if (auto index = dyn_cast<graph::IndexOp>(op))
      scalar = widen(kernel, kernel.indices.narrowest(place(index.getValue())), index.getType(),
                     index.getType());
    else if (auto check = dyn_cast<graph::CheckOp>(op))
      emitCheck(check, scalar = scalars.at(check.getValue()), scalars.at(check.getHolds()));
    else
      scalar = code.copy(kernel, op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                           return scalars.at(operand);
                         }));
    scalars[op->getResult(0)] = scalar;
  }
  return scalars;
}

void FragmentEmitter::emitCheck(graph::CheckOp op, Value value, Value holds) {
  SmallVector<graph::CheckOp> all = graph::getChecks(body.getParentOp());
  Dim number = Dim::symbol(firstCheckSymbol) + (llvm::find(all, op) - all.begin());
  Value fails = arith::XOrIOp::create(kernel, holds, arith::ConstantIntOp::create(kernel, 1, 1));
  auto guards = llvm::map_to_vector(op.getGuards(), [&](const Dim &guard) { return place(guard); });
  // A row beyond the domain reports nothing, even of values that all rows share.
  Varies varies = variations.at(op) | byRowAnd(/*alongRow=*/false);
  kernel.fault(confine(fails, guards, varies), number, value);
}

Value FragmentEmitter::confine(Value condition, ArrayRef<Dim> placedGuards, Varies varies) {
  for (const Dim &guard : llvm::concat<const Dim>(placedGuards, placement.guards))
    condition = kernel.both(condition, kernel.indices.isNonNegative(guard));
  if (varies.byRow)
    condition = kernel.both(condition, placement.isInside(kernel, Axis::Row));
  if (varies.byColumn)
    condition = kernel.both(condition, placement.isInside(kernel, Axis::Column));
  return condition;
}

Value FragmentEmitter::evaluate(Value value, const Layout &layout, Type type, TypedAttr outside) {
  SmallVector<Value> leaves = leavesOf(value);
  return kernel.map(layout, fragsOf(leaves), [&](ValueRange elements) {
    Value scalar = compute(value, leaves, elements).at(value);
    if (Value inside = outside ? placement.isInside(kernel, placement.along) : Value())
      scalar = arith::SelectOp::create(kernel, inside, scalar,
                                       arith::ConstantOp::create(kernel, outside));
    return narrow(kernel, scalar, type);
  });
}

Value FragmentEmitter::evaluate(Value value, Type type, TypedAttr outside) {
  return evaluate(value, placement.layout, type, outside);
}

Value FragmentEmitter::termsOf(Operation *op) {
  Value input = op->getOperand(0);
  // What is reduced is often used again, as a softmax uses its exponentials.
  if (!input.hasOneUse() && !frags.contains(input) && !input.getDefiningOp<graph::LoadOp>())
    bind(input, evaluate(input, layoutFor(variation(input)), input.getType(), {}));
  return evaluate(input, input.getType(), identityOf(op));
}

Value FragmentEmitter::emitReduce(graph::RowReduceOp op) {
  Value terms = termsOf(op);
  int segment = op.getSegment();
  // A sum of segments takes the multiplications of its terms along.
  bool addsInWarps =
      op.getKind() == graph::ReduceKind::Sum && placement.layout.keepsSegmentsInWarps(segment);
  if (segment && (segment < placement.layout.shape().column || addsInWarps))
    return ReduceSegmentsOp::create(kernel, combinerOf(op), terms, segment);
  return kernel.reduce(combinerOf(op), terms);
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

int FragmentEmitter::vectorFor(const graph::Address &placed, const Memory &memory,
                               Varies varies) const {
  auto variesAlongRow = [&](Value value) { return value && variation(value).byColumn; };
  if (!varies.byColumn || variesAlongRow(placed.extra) || variesAlongRow(placed.mask))
    return 1;
  return placement.widestVector(placed, 16 / memory.elementBytes());
}

int FragmentEmitter::vectorFor(graph::StoreOp op) const {
  if (op.getCombine())
    return 1;
  return vectorFor(place(op.getAddress()), Memory::result(body.getParentOp(), op.getTensor()),
                   variations.at(op));
}

Place FragmentEmitter::locate(const graph::Address &placed, Varies varies, ArrayRef<Value> leaves,
                              ValueRange elements) {
  Scalars scalars = compute({placed.extra, placed.mask}, leaves, elements);
  Place place{.condition = scalars.lookup(placed.mask)};
  if (placed.extra)
    place.offset =
        arith::AddIOp::create(kernel, scalars.at(placed.extra), kernel.indices.i64(placed.offset));
  else
    place.offset = kernel.indices.narrowest(placed.offset);
  place.condition = confine(place.condition, placed.guards, varies);
  return place;
}

Value FragmentEmitter::load(graph::LoadOp op) {
  graph::Address address = place(op.getAddress());
  Memory memory = Memory::operand(body.getParentOp(), address.tensor);
  Varies varies = variations.at(op);
  SmallVector<Value> leaves = leavesOf({address.extra, address.mask});
  return kernel.gather(
      memory, layoutFor(varies), vectorFor(address, memory, varies), fragsOf(leaves),
      [&](ValueRange elements) { return locate(address, varies, leaves, elements); });
}

int FragmentEmitter::prefetch() {
  DenseSet<Value> late(body.args_begin(), body.args_end());
  int bits = 0;
  for (Operation &op : body) {
    if (isa<graph::RowReduceOp, graph::RowScanOp>(op) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return late.contains(operand); })) {
      late.insert(op.result_begin(), op.result_end());
    } else if (auto load = dyn_cast<graph::LoadOp>(op);
               load && !frags.contains(load) &&
               llvm::none_of(op.getUsers(), graph::countLeadingTerms)) {
      auto frag = cast<FragType>(fragsOf(load.getResult()).front().getType());
      bits += frag.getLayout().registerCount() * frag.getElementType().getIntOrFloatBitWidth();
    }
  }
  return llvm::divideCeil(bits, 32);
}

void FragmentEmitter::shareLoads(const FragmentEmitter &earlier) {
  if (placement.layout != earlier.placement.layout ||
      placement.rows.first != earlier.placement.rows.first)
    return;
  DenseSet<Value> same;
  auto isSame = [&](Value operand) { return same.contains(operand); };
  auto staysPut = [&](const Dim &dim) { return place(dim) == earlier.place(dim); };
  for (Operation &op : body) {
    if (isa<graph::RowReduceOp, graph::StoreOp>(op) || !llvm::all_of(op.getOperands(), isSame) ||
        !llvm::all_of(graph::getExpressions(&op), staysPut))
      continue;
    same.insert(op.getResult(0));
    if (Value frag = earlier.frags.lookup(op.getResult(0)); frag && isa<graph::LoadOp>(op))
      bind(op.getResult(0), frag);
  }
}

void combineAs(graph::StoreOp op, ScatterOp scatter) {
  if (std::optional<graph::ReduceKind> kind = op.getCombine())
    scatter.setCombine(combinerOf(*kind, op.getValue().getType()));
}

void FragmentEmitter::store(graph::StoreOp op, Value frag) {
  graph::Address address = place(op.getAddress());
  SmallVector<Value> leaves = leavesOf({address.extra, address.mask});
  ScatterOp scatter = kernel.scatter(
      frag, Memory::result(body.getParentOp(), address.tensor), vectorFor(op), fragsOf(leaves),
      [&](ValueRange elements) { return locate(address, variations.at(op), leaves, elements); });
  combineAs(op, scatter);
}

void FragmentEmitter::store(graph::StoreOp op) {
  Type type = storageType(op.getTensorType().getElementType());
  store(op, evaluate(op.getValue(), layoutFor(variations.at(op)), type, {}));
}

bool FragmentEmitter::shareWords(graph::StoreOp low, graph::StoreOp high) {
  return low.getTensor() == high.getTensor() &&
         low.getTensorType().getElementType().getIntOrFloatBitWidth() == 16 &&
         low.getOffset().knownDivisor() % 2 == 0 && high.getOffset() == low.getOffset() + 1 &&
         low.getGuards() == high.getGuards() && low.getNumOperands() + high.getNumOperands() == 2;
}

void FragmentEmitter::storeWords(graph::StoreOp low, graph::StoreOp high) {
  Varies varies = variations.at(low) | variations.at(high);
  Memory memory = Memory::result(body.getParentOp(), low.getTensor());
  Values halves;
  for (graph::StoreOp op : {low, high})
    halves.push_back(
        evaluate(op.getValue(), layoutFor(varies), storageType(memory.elementType), {}));
  Value words = kernel.map(layoutFor(varies), halves, [&](ValueRange elements) {
    auto bitsOf = [&](Value half) -> Value {
      half = kernel.createOrFold<arith::BitcastOp>(kernel.getI16Type(), half);
      return arith::ExtUIOp::create(kernel, kernel.getI32Type(), half);
    };
    Value upper = bitsOf(elements[1]);
    upper = arith::ShLIOp::create(kernel, upper, kernel.indices.i32(16));
    return arith::OrIOp::create(kernel, bitsOf(elements[0]), upper);
  });

  graph::Address address = place(low.getAddress());
  address.offset = floorDiv(address.offset, 2);
  memory.elementType = kernel.getI32Type();
  memory.elementCount = floorDiv(memory.elementCount, 2);
  kernel.scatter(words, memory, vectorFor(address, memory, varies), {},
                 [&](ValueRange) { return locate(address, varies, {}, {}); });
}

} // namespace warpsmith::schedules
