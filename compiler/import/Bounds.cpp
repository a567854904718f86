#include "compiler/import/Bounds.h"

#include "compiler/import/Builder.h"
#include "dialects/graph/Checks.h"
#include "dialects/graph/OpKinds.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {

/// Checks the divisors, and the indices that come from the model's inputs and have no check yet.
static void addChecks(func::FuncOp model, Symbols &symbols) {
  DenseSet<Value> unchecked(model.args_begin(), model.args_end());
  for (Operation &op : model.front()) {
    if (!isPrimitive(&op) && !isa<FourierOp>(op))
      continue;
    OpBuilder ops(&op);
    std::string subject = describeNodes(op.getLoc());
    auto checkSubscripts = [&](auto indexed, Value tensor) {
      Builder builder(ops, symbols, op.getLoc(), subject);
      OpOperand *next = indexed.getIndicesMutable().begin();
      for (auto [axis, subscript] : llvm::enumerate(indexed.getSubscripts())) {
        if (unchecked.contains(subscript.index))
          next->set(builder.checkIndices(subscript.index, tensor, int64_t(axis)));
        next += bool(subscript.index);
      }
    };
    if (getChecks(&op).empty() &&
        llvm::any_of(op.getOperands(), [&](Value operand) { return unchecked.contains(operand); }))
      unchecked.insert(op.getResult(0));
    if (auto gather = dyn_cast<GatherOp>(op))
      checkSubscripts(gather, gather.getSource());
    else if (auto scatter = dyn_cast<ScatterOp>(op))
      checkSubscripts(scatter, scatter.getDest());
    else if (auto map = dyn_cast<MapOp>(op))
      checkDivisors(map, subject + ": the divisor is ");
  }
}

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

  for (UnfoldOp windows : model.getOps<UnfoldOp>())
    for (auto [axis, count] : llvm::enumerate(windows.getPositions())) {
      std::string why = path + ": an unfold must give all the windows that fit";
      symbols.requireAtMost(count, windows.countWindows(axis), why);
      symbols.requireAtMost(windows.countWindows(axis), count, why);
    }

  for (ReshapeOp reshape : model.getOps<ReshapeOp>()) {
    Dim from = product(shapeOf(reshape.getInput())), to = product(shapeOf(reshape));
    std::string why = path + ": a reshape must keep the number of elements";
    symbols.requireAtMost(from, to, why);
    symbols.requireAtMost(to, from, why);
  }
  addChecks(model, symbols);
}

} // namespace warpsmith::import
