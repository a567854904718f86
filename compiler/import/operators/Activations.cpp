// Activation functions.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::import {
namespace {

template <typename Formula>
void activate(Node &n, Formula formula, Kinds kinds = Floats) {
  n.emit(n.map({n.input(0, kinds)}, formula));
}

Expr sigmoid(Expr x) { return 1 / (1 + exp(-x)); }
Expr softplus(Expr x) { return maximum(x, 0) + exp(-abs(x)).apply<math::Log1pOp>(); }
Expr expMinusOne(Expr x) { return x.apply<math::ExpM1Op>(); }

Expr hardSigmoid(Expr x, double slope, double offset) {
  return maximum(minimum(x * slope + offset, 1), 0);
}

void importGelu(Node &n) {
  using namespace std::numbers;
  bool exact = n.choice("approximate", {"none", "tanh"}) == "none";
  activate(n, [&](Expr x) {
    Expr step = exact ? (x * (1 / sqrt2)).apply<math::ErfOp>()
                      : tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi));
    return x * ((step + 1) * 0.5);
  });
}

void importCelu(Node &n) {
  double alpha = n.real("alpha", 1);
  activate(n, [&](Expr x) { return maximum(x, 0) + minimum(expMinusOne(x / alpha) * alpha, 0); });
}

void importElu(Node &n) {
  double alpha = n.real("alpha", 1);
  activate(n, [&](Expr x) { return select(x < 0, expMinusOne(x) * alpha, x); });
}

void importSelu(Node &n) {
  double alpha = n.real("alpha", 1.6732632423543772), gamma = n.real("gamma", 1.0507009873554805);
  activate(n, [&](Expr x) { return select(x < 0, expMinusOne(x) * alpha, x) * gamma; });
}

void importHardSigmoid(Node &n) {
  double alpha = n.real("alpha", 0.2), beta = n.real("beta", 0.5);
  activate(n, [&](Expr x) { return hardSigmoid(x, alpha, beta); });
}

void importHardSwish(Node &n) {
  activate(n, [](Expr x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); });
}

void importLeakyRelu(Node &n) {
  double alpha = n.real("alpha", 0.01);
  activate(n, [&](Expr x) { return select(x < 0, x * alpha, x); });
}

void importMish(Node &n) {
  activate(n, [](Expr x) { return x * tanh(softplus(x)); });
}

void importPRelu(Node &n) {
  Value x = n.input(0, Numbers);
  n.emit(n.map({x, n.broadcast(n.inputLike(1, x), shapeOf(x))},
               [](Expr a, Expr slope) { return select(a < 0, a * slope, a); }));
}

void importRelu(Node &n) {
  activate(n, [](Expr x) { return maximum(x, 0); }, Numbers);
}

void importShrink(Node &n) {
  double bias = n.real("bias", 0), bound = n.real("lambd", 0.5);
  activate(n, [&](Expr x) { return select(x < -bound, x + bias, select(x > bound, x - bias, 0)); });
}

void importSoftsign(Node &n) {
  activate(n, [](Expr x) { return x / (1 + abs(x)); });
}

void importSwish(Node &n) {
  double alpha = n.real("alpha", 1);
  activate(n, [&](Expr x) { return x * sigmoid(alpha == 1 ? x : x * alpha); });
}

void importThresholdedRelu(Node &n) {
  double alpha = n.real("alpha", 1);
  activate(n, [&](Expr x) { return select(x > alpha, x, 0); });
}

void importDropout(Node &n) {
  if (n.hasInput(2) && llvm::any_of(n.knownInput(2, Bools),
                                    [](const auto &training) { return training.numerator != 0; }))
    n.fail("training mode is not supported; export the model in evaluation mode");
  n.emit(n.input(0, Floats));
  n.emit(n.fill(shapeOf(n.input(0)), n.boolean(), 1));
}

} // namespace

OperatorTable getActivationOperators() {
  static const Operator table[] = {
      {"Celu", 1, importCelu, "alpha"},
      {"Dropout", 3, importDropout, "ratio seed", "Not in training mode."},
      {"Elu", 1, importElu, "alpha"},
      {"Gelu", 1, importGelu, "approximate"},
      {"HardSigmoid", 1, importHardSigmoid, "alpha beta"},
      {"HardSwish", 1, importHardSwish},
      {"LeakyRelu", 1, importLeakyRelu, "alpha"},
      {"Mish", 1, importMish},
      {"PRelu", 2, importPRelu},
      {"Relu", 1, importRelu},
      {"Selu", 1, importSelu, "alpha gamma"},
      {"Shrink", 1, importShrink, "bias lambd", "Floats only."},
      {"Sigmoid", 1, [](Node &n) { activate(n, sigmoid); }},
      {"Softplus", 1, [](Node &n) { activate(n, softplus); }},
      {"Softsign", 1, importSoftsign},
      {"Swish", 1, importSwish, "alpha"},
      {"ThresholdedRelu", 1, importThresholdedRelu, "alpha"},
  };
  return table;
}

} // namespace warpsmith::import
