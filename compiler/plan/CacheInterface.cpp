// What a manifest says about key/value caches, and the values of the symbols that describe them.

#include "compiler/plan/Interface.h"
#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"

using namespace mlir;
using namespace warpsmith::runtime;

namespace warpsmith::plan {

namespace cache = graph::cache;

/// The number of positions that a cache's buffer can hold. It comes from the outermost stride,
/// because the stride of an axis of extent 1 says nothing about the room inside it.
static ExprId roomOf(Interface &interface, ArrayRef<Dim> shape, StringRef room,
                     const Dim &positions, ExprId outerStride) {
  if (shape.front().getSymbol() == room)
    return interface.expr(positions);
  return interface.exprs().floorDiv(
      outerStride, interface.expr(product(shape.drop_front()).substituteSymbol(room, 1)));
}

/// Whether an output is a window on a longer buffer, and not the whole of it.
static bool hasRoom(Type output) {
  return llvm::is_contained(cast<graph::TensorType>(output).getShape(), Dim::symbol(cache::room));
}

void Interface::defineCacheSymbols(func::FuncOp model) {
  if (!graph::hasCaches(model))
    return;
  std::optional<graph::CacheExtents> extents = graph::getCacheExtents(model);
  auto fold = [&](ExprOp extreme, StringRef symbol, ExprId value) {
    if (auto [known, isFirst] = derived.try_emplace(symbol, value); !isFirst)
      known->second = exprs().binary(extreme, known->second, value);
  };
  for (graph::RequireAttr limit : graph::getRequirements(model))
    if (graph::usesDeviceLength(limit.getLhs()))
      fold(ExprOp::Min, cache::longest, expr(limit.getRhs()));

  // Strides show no room if all outer extents are 1, so take the maximum over the cache shapes.
  DenseSet<Type> asked;
  ExprId allShare = ExprId::One;
  for (auto [output, type] : llvm::enumerate(model.getResultTypes())) {
    std::optional<unsigned> input = graph::getContinuedInput(model, output);
    if (!input)
      continue;
    allShare = exprs().both(allShare, exprs().sharesInput(output));
    if (!hasRoom(type) || !asked.insert(type).second)
      continue;
    fold(ExprOp::Max, cache::pastRoom,
         roomOf(*this, graph::shapeOf(model.getArgument(*input)), cache::pastRoom, extents->before,
                exprs().inputStride(*input, 0)));
    fold(ExprOp::Max, cache::room,
         roomOf(*this, cast<graph::TensorType>(type).getShape(), cache::room, extents->after,
                exprs().outputStride(output, 0)));
  }
  derived[cache::apart] = exprs().sub(ExprId::One, allShare);
}

/// Describes each cache as a window on its buffer: it has fewer positions, and the same strides.
void Interface::describeCaches(func::FuncOp model) {
  std::optional<graph::CacheExtents> extents = graph::getCacheExtents(model);
  auto narrow = [&](Tensor &tensor, Type type, StringRef room, const Dim &positions) {
    ArrayRef<Dim> shape = cast<graph::TensorType>(type).getShape();
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      tensor.shape[axis] = expr(extent.substituteSymbol(room, positions));
      tensor.strides.push_back(expr(product(shape.drop_front(axis + 1))));
    }
  };
  Manifest &manifest = contents.manifest;
  for (auto [number, output] : llvm::enumerate(manifest.outputs)) {
    std::optional<unsigned> input = output.mayShareInput = graph::getContinuedInput(model, number);
    if (!input || !hasRoom(model.getResultTypes()[number]))
      continue;
    narrow(manifest.inputs[*input], model.getArgumentTypes()[*input], cache::pastRoom,
           extents->before);
    narrow(output, model.getResultTypes()[number], cache::room, extents->after);
  }
  if (extents && graph::usesDeviceLength(extents->before))
    manifest.inputs.back().greatestValue = derived[cache::longest];
}

} // namespace warpsmith::plan
