#include "passes/schedules/KernelBuilder.h"

#include "dialects/graph/Constants.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Type storageType(Type element) {
  if (!element.isInteger())
    return element;
  return IntegerType::get(element.getContext(), graph::getStorageBits(element));
}

static Memory memoryOf(MemoryKind kind, unsigned index, Value tensor) {
  return {kind, index, storageType(graph::elementTypeOf(tensor)), product(graph::shapeOf(tensor))};
}

Memory Memory::operand(Operation *op, unsigned index) {
  Value tensor = op->getOperand(index);
  bool isConstant = tensor.getDefiningOp<graph::ConstantOp>() != nullptr;
  return memoryOf(isConstant ? MemoryKind::Constant : MemoryKind::Operand, index, tensor);
}

Memory Memory::result(Operation *op, unsigned index) {
  return memoryOf(MemoryKind::Result, index, op->getResult(index));
}

KernelBuilder::KernelBuilder(const Problem &problem, ModuleOp module, StringRef name)
    : ImplicitLocOpBuilder(problem.op->getLoc(), module.getContext()), problem(problem),
      indices(*this, problem.ranges,
              [this](const Dim &value, Type type) {
                return argument(type, getAttr<sym::DimAttr>(value));
              }),
      allowsTf32(problem.allowsTf32) {
  setInsertionPointToEnd(module.getBody());
  kernel = KernelOp::create(*this, name, getFunctionType({}, {}), nullptr, nullptr,
                            problem.target.name, /*warps=*/1, /*grid=*/Dim(1), /*cluster=*/1,
                            /*blocks_per_sm=*/1, nullptr, nullptr, nullptr);
  createBlock(&kernel.getBody());
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

Value KernelBuilder::argument(Type type, Attribute source) {
  for (BlockArgument existing : kernel.getArguments())
    if (existing.getType() == type && kernel.getSource(existing.getArgNumber()) == source)
      return existing;
  unsigned index = kernel.getNumArguments();
  (void)kernel.insertArgument(index, type,
                              getDictionaryAttr(getNamedAttr(TileDialect::sourceAttrName, source)),
                              kernel.getLoc());
  return kernel.getArgument(index);
}

Value KernelBuilder::buffer(const Memory &memory) {
  return argument(getType<BufferType>(memory.elementType),
                  getAttr<MemoryAttr>(memory.kind, memory.index));
}

Value KernelBuilder::tensorMap(const Memory &memory, const Dim &offset, ArrayRef<Dim> extents,
                               ArrayRef<Dim> strides, SmemType tile, CornersAttr corners) {
  auto source = getAttr<MemoryAttr>(memory.kind, memory.index);
  return argument(getType<TensorMapType>(memory.elementType, int(extents.size()),
                                         tile.getOuterExtent(), tile.getSwizzle()),
                  StridedAttr::get(getContext(), source, offset, extents, strides, corners));
}

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

Dim KernelBuilder::clusterIndex() {
  return indices.bind(ClusterIndexOp::create(*this), kernel.getGrid());
}

Dim KernelBuilder::rank() {
  return kernel.getCluster() == 1 ? 0 : indices.bind(RankOp::create(*this), kernel.getCluster());
}

void KernelBuilder::fillIndexed(Operation *op, const Dim &count, function_ref<void(Dim)> body) {
  InsertionGuard guard(*this);
  Block *block = createBlock(&op->getRegion(0), {}, getI32Type(), getLoc());
  body(indices.bind(block->getArgument(0), count));
}

void KernelBuilder::work(const Dim &count, bool alternating, function_ref<void(Dim)> body) {
  fillIndexed(WorkOp::create(*this, indices.i32(count), alternating), count, body);
}

Values KernelBuilder::emitLoop(const Dim &first, const Dim &end, ValueRange carried,
                               function_ref<Values(Dim, ValueRange)> body) {
  Values bounds{indices.i32(first), indices.i32(end), indices.i32(1)};
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], carried,
                               [&](OpBuilder &, Location, Value index, ValueRange state) {
                                 scf::YieldOp::create(*this, body(indices.bind(index, end), state));
                               });
  return op.getResults();
}

void KernelBuilder::loop(const Dim &first, const Dim &end, function_ref<void(Dim)> body) {
  emitLoop(first, end, {}, [&](Dim index, ValueRange) {
    body(std::move(index));
    return Values();
  });
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  body();
}

Values KernelBuilder::emitChoice(Value condition, function_ref<Values()> then,
                                 function_ref<Values()> otherwise) {
  auto yielding = [&](function_ref<Values()> body) {
    return [=, this](OpBuilder &, Location) { scf::YieldOp::create(*this, body()); };
  };
  return scf::IfOp::create(*this, condition, yielding(then), yielding(otherwise)).getResults();
}

void KernelBuilder::whenLast(const Dim &counters, const Dim &counter, const Dim &arrivals,
                             function_ref<void()> body) {
  kernel.setCounters(counters);
  Values operands{buffer({MemoryKind::Counters, 0, getI32Type(), counters}), indices.i32(counter),
                  indices.i32(arrivals)};
  when(TicketOp::create(*this, operands[0], operands[1], operands[2], nullptr), body);
}

void KernelBuilder::fault(Value condition, const Dim &number, Value value) {
  Value record = buffer({MemoryKind::Fault, 0, getI64Type(), 2});
  FaultOp::create(*this, record, condition, indices.i32(number), value);
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

Ring KernelBuilder::ring(RingType type, int consumers, bool multicast) {
  IntegerAttr releases = consumers ? getI32IntegerAttr(consumers) : nullptr;
  return {this, RingOp::create(*this, type, releases, multicast, nullptr, nullptr)};
}

Value KernelBuilder::reuse(Value memory, SmemType type, int byteOffset) {
  if (memory.getType() == type)
    return memory;
  return ReuseOp::create(*this, type, memory, byteOffset);
}

Value KernelBuilder::subview(Value tile, const Dim &row, const Dim &column, Point shape) {
  auto type = cast<SmemType>(tile.getType());
  if (type.getShape() == shape)
    return tile;
  Values origin{indices.i32(row), indices.i32(column)};
  return SubviewOp::create(*this, type.withShape(shape), tile, origin[0], origin[1]);
}

Value KernelBuilder::load(Value tile, Point origin, const Layout &layout, Value rank) {
  auto type = FragType::get(cast<SmemType>(tile.getType()).getElementType(), layout);
  return LoadOp::create(*this, type, tile, origin.row, origin.column, rank);
}

ValueRange KernelBuilder::enterScalarRegion(Region &region, Point shape, ValueRange inputs) {
  Block *block = createBlock(&region);
  Value row = block->addArgument(getI32Type(), getLoc());
  Value column = block->addArgument(getI32Type(), getLoc());
  indices.enterRegion(row, shape.row, column, shape.column);
  for (Value input : inputs)
    block->addArgument(cast<FragType>(input.getType()).getElementType(), getLoc());
  return block->getArguments().drop_front(2);
}

Value KernelBuilder::map(const Layout &layout, ValueRange inputs,
                         function_ref<Value(Scalars)> body) {
  // The element type is known once the body is built.
  auto op = MapOp::create(*this, FragType::get(getI1Type(), layout), inputs);
  InsertionGuard guard(*this);
  Value element = body(enterScalarRegion(op.getRegion(), layout.shape(), inputs));
  YieldOp::create(*this, element);
  op.getResult().setType(FragType::get(element.getType(), layout));
  return op;
}

Value KernelBuilder::fill(const Layout &layout, TypedAttr value) {
  return map(layout, {}, [&](Scalars) { return arith::ConstantOp::create(*this, value); });
}

Value KernelBuilder::reduce(arith::AtomicRMWKind kind, Value frag, bool acrossCluster) {
  return ReduceOp::create(*this, kind, frag, acrossCluster, nullptr);
}

Value KernelBuilder::combine(arith::AtomicRMWKind kind, Value left, Value right) {
  return map(layoutOf(left), {left, right},
             [&](Scalars x) { return arith::getReductionOp(kind, *this, getLoc(), x[0], x[1]); });
}

Value KernelBuilder::add(Value left, Value right) {
  bool isFloat = isa<FloatType>(cast<FragType>(left.getType()).getElementType());
  return combine(isFloat ? arith::AtomicRMWKind::addf : arith::AtomicRMWKind::addi, left, right);
}

Value KernelBuilder::slice(Value frag, Point origin, Point shape) {
  auto type = cast<FragType>(frag.getType());
  if (type.getShape() == shape)
    return frag;
  return SliceOp::create(*this,
                         FragType::get(type.getElementType(), type.getLayout().window(shape)), frag,
                         origin.row, origin.column);
}

void KernelBuilder::yield(Place place) {
  YieldOp::create(*this,
                  place.condition ? Values{place.offset, place.condition} : Values{place.offset});
}

Value KernelBuilder::gather(const Memory &memory, const Layout &layout, int vector,
                            ValueRange inputs, function_ref<Place(Scalars)> place) {
  bool coherent = memory.kind != MemoryKind::Operand && memory.kind != MemoryKind::Constant;
  auto op = GatherOp::create(*this, FragType::get(memory.elementType, layout), buffer(memory),
                             inputs, vector, coherent);
  InsertionGuard guard(*this);
  yield(place(enterScalarRegion(op.getRegion(), layout.shape(), inputs)));
  return op;
}

ScatterOp KernelBuilder::scatter(Value frag, const Memory &memory, int vector, ValueRange inputs,
                                 function_ref<Place(Scalars)> place) {
  auto op = ScatterOp::create(*this, frag, buffer(memory), inputs, vector, nullptr);
  InsertionGuard guard(*this);
  yield(place(enterScalarRegion(op.getRegion(), layoutOf(frag).shape(), inputs)));
  return op;
}

Value KernelBuilder::allocArray(Type element, int count) {
  int perLine = 128 / element.getIntOrFloatBitWidth();
  return alloc(
      SmemType::get({int(llvm::alignTo(llvm::divideCeil(count, perLine), 8)), perLine}, element));
}

Value KernelBuilder::gatherShared(Value array, const Layout &layout, int vector, const Dim &offset,
                                  const std::optional<Dim> &rank) {
  auto type = FragType::get(cast<SmemType>(array.getType()).getElementType(), layout);
  auto op = GatherSharedOp::create(*this, type, array, vector, rank.has_value());
  InsertionGuard guard(*this);
  enterScalarRegion(op.getRegion(), layout.shape(), {});
  Values place{indices.i32(indices.reduce(offset))};
  if (rank)
    place.push_back(indices.i32(indices.reduce(*rank)));
  YieldOp::create(*this, place);
  return op;
}

void KernelBuilder::scatterShared(Value frag, Value array, int vector, const Dim &offset,
                                  ArrayRef<Dim> guards) {
  auto op = ScatterSharedOp::create(*this, frag, array, vector);
  InsertionGuard guard(*this);
  enterScalarRegion(op.getRegion(), layoutOf(frag).shape(), {});
  Value address = indices.i32(indices.reduce(offset));
  yield({address, indices.allHold(guards)});
}

void KernelBuilder::copyGather(const Memory &memory, int vector, Value tile, Ring ring,
                               function_ref<Place()> place) {
  auto op = CopyGatherOp::create(*this, buffer(memory), vector, tile, ring.value);
  InsertionGuard guard(*this);
  enterScalarRegion(op.getRegion(), cast<SmemType>(tile.getType()).getShape(), {});
  yield(place());
}

Value KernelBuilder::both(Value a, Value b) {
  if (a && b)
    return arith::AndIOp::create(*this, a, b);
  return a ? a : b;
}

} // namespace warpsmith::schedules
