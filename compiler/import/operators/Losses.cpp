// The classification losses, with which a model can score its own predictions.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

/// The loss of the labels in input 1, under log-probabilities whose classes run along axis 1.
/// `normalize` turns the element that each label picks into its log-probability.
Value getLoss(Node &n, Value logs, function_ref<Value(Value)> normalize) {
  Dims shape(shapeOf(logs));
  Dim classes = std::exchange(shape[1], 1);
  n.requireAtMost(1, classes, "there must be a class");
  Value labels = n.unsqueeze(n.cast(n.input(1, Indices, 1), n.i64()), 1);
  labels = n.conform(labels, shape, "each prediction needs a label");
  Value ignored = n.fill({}, n.boolean(), 0);
  if (n.has("ignore_index"))
    ignored = n.apply("Equal", {labels, n.extent(n.get<int64_t>("ignore_index"))});
  auto unlessIgnored = [&](Value x) {
    return n.map({x, ignored}, [](Expr a, Expr skips) { return select(skips, 0, a); });
  };
  labels = n.checkOnDevice(unlessIgnored(labels), 0, classes - 1,
                           fmt::format(", but there are {} classes", classes));

  Type wide = wideTypeOf(logs);
  Value weights = n.fill(shape, wide, 1);
  if (n.hasInput(2))
    weights = n.take(n.conform(n.inputLike(2, n.input(0)), classes, "each class needs a weight"), 0,
                     labels);
  auto subscripts = llvm::map_to_vector(llvm::seq(rankOf(logs)), [&](int64_t axis) {
    return Subscript{axis == 1 ? labels : Value(), axis};
  });
  Value losses = unlessIgnored(n.map(wide, {normalize(n.gather(logs, shape, subscripts)), weights},
                                     [](Expr log, Expr weight) { return -log * weight; }));

  StringRef reduction = n.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none")
    return n.squeeze(losses, 1);
  auto sum = [&](Value x) {
    return n.squeeze(n.reduce(ReduceKind::Sum, n.mergeAxes(x, 0, rankOf(x)), 0), 0);
  };
  return reduction == "sum" ? sum(losses)
                            : n.map({sum(losses), sum(unlessIgnored(weights))}, std::divides());
}

void importLikelihood(Node &n) {
  Value logs = n.input(0, Floats, 2);
  n.emit(n.store(getLoss(n, logs, [](Value log) { return log; }), elementTypeOf(logs)));
}

void importCrossEntropy(Node &n) {
  Value scores = n.input(0, Floats, 2);
  // Only the picked scores are normalised, so that all the others need not be stored.
  Value top = n.reduce(ReduceKind::Max, scores, 1);
  auto shift = [&](Value some) { return n.map(wideTypeOf(some), {some, top}, std::minus()); };
  Value logSum = n.smallLogSum(shift(scores), 1);
  auto normalize = [&](Value some) { return n.map({shift(some), logSum}, std::minus()); };
  for (Value output : {getLoss(n, scores, normalize), normalize(scores)})
    n.emit(n.store(output, elementTypeOf(scores)));
}

} // namespace

OperatorTable getLossOperators() {
  static const Operator table[] = {
      {"NegativeLogLikelihoodLoss", 3, importLikelihood, "ignore_index reduction"},
      {"SoftmaxCrossEntropyLoss", 3, importCrossEntropy, "ignore_index reduction"},
  };
  return table;
}

} // namespace warpsmith::import
