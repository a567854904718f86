#include "compiler/check/PrimeCaches.h"

#include "compiler/check/DrawInputs.h"
#include "compiler/check/Oracle.h"
#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"
#include "support/Error.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::check {

bool mayHaveCaches(func::FuncOp model) {
  return llvm::any_of(model.front().getTerminator()->getOperands(), [](Value output) {
    auto concat = output.getDefiningOp<graph::ConcatOp>();
    return concat && isa<BlockArgument>(concat.getInputs().front());
  });
}

/// The sizes of the run that would have made `cache`, or the first positions of a long one.
static graph::SymbolValues sizesOfPrompt(func::FuncOp model, std::span<const HostTensor> inputs,
                                         const graph::Cache &cache) {
  constexpr int64_t longestPrompt = 64;
  graph::SymbolValues sizes;
  for (auto [argument, input] : llvm::zip_equal(model.getArguments(), inputs))
    for (auto [dim, extent] : llvm::zip(graph::shapeOf(argument), input.shape))
      if (std::optional<StringRef> name = dim.getSymbol())
        sizes.emplace(*name, extent);
  int64_t past = std::exchange(sizes[cache.extents.before.getSymbol()->str()], 0);
  Dim added = cache.extents.after - cache.extents.before;
  if (std::optional<StringRef> name = added.getSymbol()) {
    Interval range = graph::getRanges(model).getSymbol(*name);
    sizes[name->str()] = std::clamp(std::min(past, longestPrompt), range.lo, range.hi);
  }
  return sizes;
}

static void copyPositions(const graph::Array &made, unsigned axis, HostTensor &cache) {
  graph::Extents common(made.shape), strides = made.getStrides();
  common[axis] = std::min(common[axis], cache.shape[axis]);
  graph::forEachCoordinate(common, [&](ArrayRef<int64_t> coordinates) {
    int64_t from = 0, to = 0;
    for (auto [coordinate, stride, extent] : llvm::zip_equal(coordinates, strides, cache.shape))
      from += coordinate * stride, to = to * extent + coordinate;
    if (double value = made.getAsDouble(from); std::isfinite(value))
      cache.set(to, value);
  });
}

void primeCaches(func::FuncOp model, std::span<HostTensor> inputs, uint64_t seed) {
  SmallVector<graph::Cache> caches;
  for (OpOperand &output : model.front().getTerminator()->getOpOperands())
    if (std::optional<graph::Cache> cache = graph::matchCache(output))
      caches.push_back(*cache);
  if (caches.empty() || inputs.size() != model.getNumArguments())
    return;

  graph::SymbolValues sizes = sizesOfPrompt(model, inputs, caches.front());
  Arrays outputs;
  try {
    outputs = evaluateReference(model, model, fillInputs(model, model, sizes, seed + 1, {}));
  } catch (const Error &) {
    return;
  }
  for (const graph::Cache &cache : caches) {
    HostTensor &input = inputs[cache.input.getArgNumber()];
    graph::Extents shape = outputs[cache.output].shape;
    shape[cache.axis] = input.shape[cache.axis];
    if (llvm::equal(shape, input.shape))
      copyPositions(outputs[cache.output], cache.axis, input);
  }
}

} // namespace warpsmith::check
