#include "passes/lower/ThreadValues.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::lower {

Int::Int(Builder &builder, int64_t constant, unsigned bits)
    : Int(builder, arith::ConstantIntOp::create(builder, constant, bits).getResult()) {}

Int Int::like(int64_t constant) const {
  return {*builder, constant, value.getType().getIntOrFloatBitWidth()};
}

Int Int::compare(arith::CmpIPredicate predicate, Int other) const {
  return {*builder, builder->createOrFold<arith::CmpIOp>(predicate, value, other.value)};
}

Int Int::clamped(int64_t low, int64_t high) const {
  return apply<arith::MaxSIOp>(like(low)).apply<arith::MinSIOp>(like(high));
}

Int Int::toI64() const {
  return {*builder, builder->createOrFold<arith::ExtSIOp>(builder->getI64Type(), value)};
}

Int Int::select(Int then, Int otherwise) const {
  return {*builder, builder->createOrFold<arith::SelectOp>(value, then.value, otherwise.value)};
}

Type heldAs(Type element) {
  bool isCode = isa<FloatType>(element) && element.getIntOrFloatBitWidth() <= 8;
  return isCode ? IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth()) : element;
}

Value advance(Builder &builder, Value pointer, Int bytes) {
  return elementAt(builder, pointer, builder.getI8Type(), bytes);
}

Value elementAt(Builder &builder, Value pointer, Type element, Int index) {
  if (element.getIntOrFloatBitWidth() == 4)
    return advance(builder, pointer, index / 2);
  return LLVM::GEPOp::create(builder, pointer.getType(), heldAs(element), pointer,
                             ValueRange{index});
}

/// `{rest, constant}`, whose sum is `value`. It looks through arithmetic that cannot wrap.
static std::pair<Int, int64_t> splitConstant(Builder &builder, Value value) {
  APInt known;
  if (matchPattern(value, m_ConstantInt(&known)) && known.isSignedIntN(32))
    return {Int(builder, 0, known.getBitWidth()), known.getSExtValue()};
  if (auto widened = value.getDefiningOp<arith::ExtSIOp>();
      widened && value.getType().isInteger(64)) {
    auto [rest, constant] = splitConstant(builder, widened.getIn());
    return {rest.toI64(), constant};
  }
  auto isExact = [&](auto op) {
    return op && (op.hasNoSignedWrap() || value.getType().isInteger(64));
  };
  if (auto sum = value.getDefiningOp<arith::AddIOp>(); isExact(sum)) {
    auto [left, leftConstant] = splitConstant(builder, sum.getLhs());
    auto [right, rightConstant] = splitConstant(builder, sum.getRhs());
    return {left + right, leftConstant + rightConstant};
  }
  if (auto product = value.getDefiningOp<arith::MulIOp>();
      isExact(product) && matchPattern(product.getRhs(), m_ConstantInt(&known))) {
    auto [rest, constant] = splitConstant(builder, product.getLhs());
    if (llvm::isInt<32>(constant) && known.isSignedIntN(24))
      return {rest * known.getSExtValue(), constant * known.getSExtValue()};
  }
  return {Int(builder, value), 0};
}

Displaced displacedElementAt(Builder &builder, Value pointer, Type element, Value index) {
  auto [rest, constant] = splitConstant(builder, index);
  if (!llvm::isInt<24>(constant) || element.getIntOrFloatBitWidth() < 8)
    return {elementAt(builder, pointer, element, {builder, index})};
  return {elementAt(builder, pointer, element, rest),
          int32_t(constant * element.getIntOrFloatBitWidth() / 8)};
}

void meetCluster(Builder &builder) {
  NVVM::ClusterArriveRelaxedOp::create(builder, UnitAttr());
  NVVM::ClusterWaitOp::create(builder, UnitAttr());
}

void fenceAsyncProxy(Builder &builder) {
  NVVM::FenceProxyOp::create(builder, NVVM::ProxyKind::async_shared,
                             builder.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

static Type clusterPointer(Builder &builder) {
  return builder.getType<LLVM::LLVMPointerType>(
      static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
}

Value inCluster(Builder &builder, Value shared) {
  return LLVM::AddrSpaceCastOp::create(builder, clusterPointer(builder), shared);
}

Value inPeer(Builder &builder, Value shared, Value rank) {
  return NVVM::MapaOp::create(builder, clusterPointer(builder), shared, rank);
}

Type wordType(Builder &builder, int bytes) {
  return builder.getIntegerType(8 * bytes / wordCount(bytes));
}

Type accessType(Builder &builder, int bytes) {
  Type word = wordType(builder, bytes);
  return wordCount(bytes) > 1 ? VectorType::get(wordCount(bytes), word) : word;
}

Value joinVector(Builder &builder, ValueRange values) {
  if (values.size() == 1)
    return values.front();
  auto type = VectorType::get(values.size(), values.front().getType());
  Value vector = LLVM::PoisonOp::create(builder, type);
  for (auto [index, value] : llvm::enumerate(values))
    vector = LLVM::InsertElementOp::create(builder, vector, value, Int(builder, index));
  return vector;
}

Values splitVector(Builder &builder, Value vector) {
  auto type = dyn_cast<VectorType>(vector.getType());
  if (!type)
    return {vector};
  Values values;
  for (int64_t index = 0; index < type.getNumElements(); ++index)
    values.push_back(LLVM::ExtractElementOp::create(builder, vector, Int(builder, index)));
  return values;
}

Values splitStruct(Builder &builder, Value aggregate) {
  auto type = dyn_cast<LLVM::LLVMStructType>(aggregate.getType());
  if (!type)
    return {aggregate};
  Values values;
  for (int64_t index : llvm::seq<int64_t>(type.getBody().size()))
    values.push_back(LLVM::ExtractValueOp::create(builder, aggregate, ArrayRef(index)));
  return values;
}

/// LLVM makes poor code of vectors of 4-bit integers, so they are joined and split by shifts.
static Values regroupNibbles(Builder &builder, ValueRange values, Type to) {
  unsigned fromBits = values.front().getType().getIntOrFloatBitWidth();
  unsigned toBits = to.getIntOrFloatBitWidth(), filled = 0;
  Values result;
  for (Value value : values) {
    if (fromBits > toBits) {
      for (unsigned bit = 0; bit < fromBits; bit += toBits)
        result.push_back(arith::TruncIOp::create(
            builder, to, arith::ShRUIOp::create(builder, value, Int(builder, bit, fromBits))));
      continue;
    }
    Value placed = arith::ShLIOp::create(builder, arith::ExtUIOp::create(builder, to, value),
                                         Int(builder, filled, toBits));
    result.push_back(filled ? arith::OrIOp::create(builder, result.pop_back_val(), placed)
                            : placed);
    filled = (filled + fromBits) % toBits;
  }
  return result;
}

Values reinterpret(Builder &builder, ValueRange values, Type to) {
  Type from = values.front().getType();
  if (from == to)
    return values;
  unsigned fromBits = from.getIntOrFloatBitWidth(), toBits = to.getIntOrFloatBitWidth();
  if (std::min(fromBits, toBits) == 4)
    return regroupNibbles(builder, values, to);
  unsigned joined = std::max(toBits / fromBits, 1u), split = std::max(fromBits / toBits, 1u);
  Type piece = split > 1 ? VectorType::get(split, to) : to;
  Values result;
  for (size_t first = 0; first < values.size(); first += joined) {
    Value bits = joinVector(builder, values.slice(first, joined));
    result.append(splitVector(builder, LLVM::BitcastOp::create(builder, piece, bits)));
  }
  return result;
}

void emitIf(Builder &builder, Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(builder, condition ? condition : Int(builder, 1, 1),
                                  /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  body();
}

} // namespace warpsmith::lower
