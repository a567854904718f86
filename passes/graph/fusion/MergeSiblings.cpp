// `--graph-merge-siblings`: one wide product replaces those that project the same tensor.

#include "dialects/graph/Constants.h"
#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/fusion/Siblings.h"
#include "support/MappedPages.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MERGESIBLINGS
#include "passes/graph/Passes.h.inc"

namespace {

/// `input . weights + bias`, which is then only looked at through views.
struct Projection {
  DotOp dot;
  OwnWeights weights;
  ConstantOp bias;
  Value result;

  /// Projections can be joined if this is equal. One without a bias can be given zeros.
  auto family() {
    return std::tuple(dot.getLhs(), int(weights.isTransposed),
                      elementTypeOf(bias ? Value(bias) : result), elementTypeOf(result),
                      elementTypeOf(weights.constant));
  }
};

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

/// Whether `op` only scales a factor of a batch of products, as Whisper scales its queries. The
/// attention takes such a scale over.
bool scalesFactor(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map || map.getNumOperands() != 1 || elementTypeOf(map) != elementTypeOf(map.getOperand(0)) ||
      getModerateScale(map.getYielded().getDefiningOp()).value_or(0) <= 0)
    return false;
  while (op->hasOneUse() && isView(*op->user_begin()))
    op = *op->user_begin();
  auto dot = op->hasOneUse() ? dyn_cast<DotOp>(*op->user_begin()) : nullptr;
  return dot && rankOf(dot) > 2;
}

std::optional<Projection> matchProjection(DotOp dot) {
  std::optional<OwnWeights> weights = OwnWeights::of(dot);
  if (!weights)
    return std::nullopt;
  Projection found{dot, *weights, nullptr, dot};
  while (found.result.hasOneUse()) {
    Operation *next = *found.result.user_begin();
    if (ConstantOp bias = found.bias ? nullptr : matchBias(next, found.result))
      found.bias = bias;
    else if (!isa<ReshapeOp>(next) ||
             shapeOf(next->getResult(0)).take_back() != shapeOf(dot).take_back())
      break;
    found.result = next->getResult(0);
  }
  // Any other user could join this product's epilogue, which the slice would prevent.
  auto needsNoEpilogue = [](Operation *user) { return isView(user) || scalesFactor(user); };
  return llvm::all_of(found.result.getUsers(), needsNoEpilogue) ? std::optional(found)
                                                                : std::nullopt;
}

/// Returns the joined weights.
ConstantOp merge(MutableArrayRef<Projection> siblings) {
  Projection &first = siblings.front();
  SmallVector<Location> sources;
  SmallVector<OwnWeights> matrices;
  SmallVector<ConstantOp> biases;
  for (Projection &sibling : siblings) {
    sources.append({sibling.dot.getLoc(), sibling.result.getLoc()});
    matrices.push_back(sibling.weights);
    biases.push_back(sibling.bias);
  }
  TensorBuilder builder(FusedLoc::get(first.dot.getContext(), sources), first.dot);

  auto [joined, isTransposed] = joinWeights(builder, matrices);
  Value weights = isTransposed ? builder.transpose(joined) : joined;
  TensorType type = typeOf(first.result).withShape({shapeOf(first.dot)[0], shapeOf(weights)[1]});
  Value all = DotOp::create(builder, type, first.dot.getLhs(), weights);
  if (llvm::any_of(biases, [](ConstantOp bias) { return bool(bias); })) {
    for (auto [bias, sibling] : llvm::zip_equal(biases, siblings)) {
      Dim columns = shapeOf(sibling.dot)[1];
      std::vector<char> zeros(getStorageBytes(type.getElementType(), columns.constantTerm()));
      if (!bias)
        bias = createConstant(builder, builder.getLoc(), type.withShape(columns), std::move(zeros));
    }
    Value bias = builder.broadcast(concatenate(builder, biases, 0), type.getShape());
    all = builder.apply<arith::AddFOp>(type.getElementType(), {all, bias});
  }

  Dim start;
  for (Projection &sibling : siblings) {
    Value part = builder.slice(all, shapeOf(sibling.dot), start);
    sibling.result.replaceAllUsesWith(builder.reshape(part, shapeOf(sibling.result)));
    start += shapeOf(part)[1];
  }
  return joined;
}

struct MergeSiblings : impl::MergeSiblingsBase<MergeSiblings> {
  using Base::Base;

  void rewrite(Block &body, const Ranges &) override {
    // A mark that came with the input says nothing of who shares the data now.
    for (ConstantOp constant : body.getOps<ConstantOp>())
      constant->removeAttr(scratchAttr);
    SmallVector<ConstantOp> joined = mergeIntegerSiblings(body);
    eraseDeadOps(body);
    llvm::MapVector<std::tuple<Value, int, Type, Type, Type>, SmallVector<Projection, 3>> families;
    for (DotOp dot : body.getOps<DotOp>())
      if (std::optional<Projection> projection = matchProjection(dot))
        families[projection->family()].push_back(*projection);
    for (auto &[family, siblings] : families)
      if (siblings.size() > 1)
        joined.push_back(merge(siblings));
    for (ConstantOp weights : scratch ? joined : SmallVector<ConstantOp>())
      weights->setAttr(scratchAttr, UnitAttr::get(&getContext()));
    eraseDeadOps(body);
  }
};

} // namespace

ConstantOp getOwnConstant(Value tensor) {
  auto constant = tensor.getDefiningOp<ConstantOp>();
  bool fits = constant && constant->hasOneUse() && hasData(constant) &&
              getStorageBits(elementTypeOf(constant)) >= 8;
  return fits ? constant : nullptr;
}

ConstantOp concatenate(TensorBuilder &builder, ArrayRef<ConstantOp> parts, size_t axis) {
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
  return createConstant(builder, builder.getLoc(), type, std::move(bytes), llvm::join(names, "+"));
}

std::optional<OwnWeights> OwnWeights::of(DotOp dot) {
  // Each slice must start on 16 bytes.
  constexpr int64_t columnUnit = 8;
  auto transpose = dot.getRhs().getDefiningOp<TransposeOp>();
  bool isTransposed = transpose && transpose->hasOneUse() && transpose.getPermutation()[0] == 1;
  ConstantOp constant = getOwnConstant(isTransposed ? transpose.getInput() : dot.getRhs());
  if (rankOf(dot) != 2 || !constant || shapeOf(dot)[1].constantTerm() % columnUnit != 0)
    return std::nullopt;
  return OwnWeights{constant, isTransposed};
}

OwnWeights joinWeights(TensorBuilder &builder, ArrayRef<OwnWeights> parts) {
  bool isTransposed = parts.front().isTransposed;
  return {concatenate(builder, llvm::map_to_vector(parts, std::mem_fn(&OwnWeights::constant)),
                      !isTransposed),
          isTransposed};
}

} // namespace warpsmith::graph
