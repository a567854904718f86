#include "passes/graph/fusion/MergeSiblings.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "support/MappedPages.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// `input . weights + bias`, which is then only looked at through views.
struct Projection {
  DotOp dot;
  ConstantOp weights;
  bool isTransposed = false;
  ConstantOp bias;
  Value result;

  /// What siblings have in common.
  auto family() {
    return std::tuple(dot.getLhs(), int(isTransposed), bias ? elementTypeOf(bias) : Type(),
                      elementTypeOf(result));
  }
};

/// A weight that is used elsewhere too would be stored twice.
ConstantOp getOwnConstant(Value tensor) {
  auto constant = tensor.getDefiningOp<ConstantOp>();
  bool fits = constant && constant->hasOneUse() && hasData(constant) &&
              getStorageBits(elementTypeOf(constant)) >= 8;
  return fits ? constant : nullptr;
}

/// The vector that `op` adds to each row of `x`, if that is all it does.
ConstantOp matchBias(Operation *op, Value x) {
  auto map = dyn_cast<MapOp>(op);
  auto sum = map ? map.getYielded().getDefiningOp<arith::AddFOp>() : nullptr;
  if (!sum || map.getNumOperands() != 2 || sum.getLhs() == sum.getRhs() ||
      !llvm::all_of(sum.getOperands(), llvm::IsaPred<BlockArgument>))
    return nullptr;
  auto rows = map.getOperand(map.getOperand(0) == x).getDefiningOp<BroadcastOp>();
  auto bias = rows ? rows.getInput().getDefiningOp<ConstantOp>() : nullptr;
  return bias && hasData(bias) && getStorageBits(elementTypeOf(bias)) >= 8 &&
                 shapeOf(bias) == shapeOf(x).take_back()
             ? bias
             : nullptr;
}

std::optional<Projection> matchProjection(DotOp dot) {
  // Each slice must start on 16 bytes.
  constexpr int64_t columnUnit = 8;
  auto transpose = dot.getRhs().getDefiningOp<TransposeOp>();
  bool isTransposed = transpose && transpose->hasOneUse() && transpose.getPermutation()[0] == 1;
  Projection found{dot, getOwnConstant(isTransposed ? transpose.getInput() : dot.getRhs()),
                   isTransposed, nullptr, dot};
  if (rankOf(dot) != 2 || !found.weights || shapeOf(dot)[1].constantTerm() % columnUnit != 0)
    return std::nullopt;

  while (found.result.hasOneUse()) {
    Operation *next = *found.result.user_begin();
    if (ConstantOp bias = found.bias ? nullptr : matchBias(next, found.result))
      found.bias = bias;
    else if (!isa<ReshapeOp>(next) ||
             shapeOf(next->getResult(0)).take_back() != shapeOf(dot).take_back())
      break;
    found.result = next->getResult(0);
  }
  // Other work would have joined the product's epilogue, and it cannot join through a slice.
  return llvm::all_of(found.result.getUsers(), isView) ? std::optional(found) : std::nullopt;
}

ConstantOp concatenate(OpBuilder &builder, Location loc, ArrayRef<ConstantOp> parts, size_t axis) {
  Dims shape(shapeOf(ConstantOp(parts.front())));
  shape[axis] = 0;
  SmallVector<StringRef> names;
  for (ConstantOp part : parts) {
    shape[axis] += shapeOf(part)[axis];
    if (part.getName())
      names.push_back(*part.getName());
  }
  TensorType type = typeOf(ConstantOp(parts.front())).withShape(shape);
  std::vector<char> bytes;
  bytes.reserve(getStorageBytes(type.getElementType(), product(shape).constantTerm()));
  auto data = llvm::map_to_vector(parts, getBytes);
  size_t lines = product(ArrayRef(shape).take_front(axis)).constantTerm();
  for (size_t line = 0; line < lines; ++line)
    for (ArrayRef<char> all : data)
      llvm::append_range(bytes, all.slice(line * (all.size() / lines), all.size() / lines));
  for (ArrayRef<char> copied : data)
    releasePages(copied.data(), copied.size());
  return createConstant(builder, loc, type, std::move(bytes), llvm::join(names, "+"));
}

/// Returns the data of the joined weights.
Attribute merge(MutableArrayRef<Projection> siblings) {
  Projection &first = siblings.front();
  OpBuilder builder(first.dot);
  SmallVector<Location> sources;
  SmallVector<ConstantOp> matrices, biases;
  for (Projection &sibling : siblings) {
    sources.append({sibling.dot.getLoc(), sibling.result.getLoc()});
    matrices.push_back(sibling.weights);
    biases.push_back(sibling.bias);
  }
  Location loc = builder.getFusedLoc(sources);

  ConstantOp joined = concatenate(builder, loc, matrices, !first.isTransposed);
  Value weights = joined;
  if (first.isTransposed)
    weights = TransposeOp::create(
        builder, loc, typeOf(weights).withShape({shapeOf(weights)[1], shapeOf(weights)[0]}),
        weights, ArrayRef<int64_t>{1, 0});
  TensorType type = typeOf(first.result).withShape({shapeOf(first.dot)[0], shapeOf(weights)[1]});
  Value all = DotOp::create(builder, loc, type, first.dot.getLhs(), weights);
  if (first.bias) {
    Value bias = concatenate(builder, loc, biases, 0);
    bias = BroadcastOp::create(builder, loc, typeOf(bias).withShape(type.getShape()), bias);
    all = MapOp::create(builder, loc, type, ValueRange{all, bias},
                        [](OpBuilder &inner, Location at, ValueRange terms) {
                          return arith::AddFOp::create(inner, at, terms[0], terms[1]);
                        });
  }

  Dim start;
  for (Projection &sibling : siblings) {
    Value part = SliceOp::create(builder, loc, type.withShape(shapeOf(sibling.dot)), all,
                                 Dims{0, start}, ArrayRef<int64_t>{1, 1});
    sibling.result.replaceAllUsesWith(
        ReshapeOp::create(builder, loc, sibling.result.getType(), part));
    start += shapeOf(part)[1];
  }
  return joined.getValue();
}

} // namespace

DenseSet<Attribute> mergeSiblingProducts(Block &body) {
  llvm::MapVector<std::tuple<Value, int, Type, Type>, SmallVector<Projection, 3>> families;
  for (DotOp dot : body.getOps<DotOp>())
    if (std::optional<Projection> projection = matchProjection(dot))
      families[projection->family()].push_back(*projection);
  DenseSet<Attribute> joined;
  for (auto &[family, siblings] : families)
    if (siblings.size() > 1)
      joined.insert(merge(siblings));
  eraseDeadOps(body);
  return joined;
}

} // namespace warpsmith::graph
