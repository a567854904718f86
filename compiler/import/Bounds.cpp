#include "compiler/import/Bounds.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {

void requireBounds(func::FuncOp model, Symbols &symbols, const std::string &path) {
  // An op with an empty result reads nothing.
  auto require = [&](Value result, const Dim &a, const Dim &b, StringRef why) {
    if (symbols.provablyAtMost(a, b))
      return;
    Dim reads = symbols.simplify(min(typeOf(result).getNumElements(), 1));
    symbols.requireAtMost(reads * a, reads * b, path + ": " + why.str());
  };

  for (SliceOp slice : model.getOps<SliceOp>())
    for (auto [start, step, count, extent] : llvm::zip_equal(
             slice.getStarts(), slice.getSteps(), shapeOf(slice), shapeOf(slice.getInput()))) {
      Dim last = start + (count - 1) * step;
      require(slice, 0, step > 0 ? start : last, "a slice must stay inside its operand");
      require(slice, (step > 0 ? last : start) + 1, extent, "a slice must stay inside its operand");
    }

  for (GatherOp gather : model.getOps<GatherOp>())
    for (const Dim &extent : shapeOf(gather.getSource()))
      require(gather, 1, extent, "nothing can be gathered from an empty tensor");

  for (ReshapeOp reshape : model.getOps<ReshapeOp>()) {
    Dim from = product(shapeOf(reshape.getInput())), to = product(shapeOf(reshape));
    std::string why = path + ": a reshape must keep the number of elements";
    symbols.requireAtMost(from, to, why);
    symbols.requireAtMost(to, from, why);
  }
}

} // namespace warpsmith::import
