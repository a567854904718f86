// Activation functions.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::import {
namespace {

template <typename Formula>
void activate(Node &n, Formula formula) {
  n.emit(n.map({n.input(0, Floats)}, formula));
}

/// For a function whose only parameter is the attribute `alpha`.
void activate(Node &n, Expr (*formula)(Expr, double), double usualAlpha) {
  double alpha = n.real("alpha", usualAlpha);
  activate(n, [&](Expr x) { return formula(x, alpha); });
}

Expr sigmoid(Expr x) { return 1 / (1 + exp(-x)); }
Expr softplus(Expr x) { return maximum(x, 0) + exp(-abs(x)).apply<math::Log1pOp>(); }
Expr expMinusOne(Expr x) { return x.apply<math::ExpM1Op>(); }

Expr hardSigmoid(Expr x, double slope, double offset) {
  return maximum(minimum(x * slope + offset, 1), 0);
}

Expr hardSwish(Expr x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }
Expr mish(Expr x) { return x * tanh(softplus(x)); }
Expr relu(Expr x) { return maximum(x, 0); }
Expr softsign(Expr x) { return x / (1 + abs(x)); }

Expr celu(Expr x, double alpha) {
  return maximum(x, 0) + minimum(expMinusOne(x / alpha) * alpha, 0);
}
Expr elu(Expr x, double alpha) { return select(x < 0, expMinusOne(x) * alpha, x); }
Expr leakyRelu(Expr x, double alpha) { return select(x < 0, x * alpha, x); }
Expr swish(Expr x, double alpha) { return x * sigmoid(alpha == 1 ? x : x * alpha); }
Expr thresholdedRelu(Expr x, double alpha) { return select(x > alpha, x, 0); }

void importGelu(Node &n) {
  using namespace std::numbers;
  bool exact = n.choice("approximate", {"none", "tanh"}) == "none";
  activate(n, [&](Expr x) {
    Expr step = exact ? (x * (1 / sqrt2)).apply<math::ErfOp>()
                      : tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi));
    return x * ((step + 1) * 0.5);
  });
}

void importGeGlu(Node &n) {
  Value gate = n.input(0, Floats);
  Value other = n.conform(n.inputLike(1, gate), shapeOf(gate), "the inputs must have one shape");
  Value opened = n.apply("Gelu", n.cast(gate, wideTypeOf(gate)), n.pick("approximate"));
  n.emit(n.cast(n.map({opened, other}, std::multiplies()), elementTypeOf(gate)));
}

void importSelu(Node &n) {
  double alpha = n.real("alpha", 1.6732632423543772), gamma = n.real("gamma", 1.0507009873554805);
  activate(n, [&](Expr x) { return elu(x, alpha) * gamma; });
}

void importHardSigmoid(Node &n) {
  double alpha = n.real("alpha", 0.2), beta = n.real("beta", 0.5);
  activate(n, [&](Expr x) { return hardSigmoid(x, alpha, beta); });
}

void importPRelu(Node &n) {
  Value x = n.input(0, Numbers);
  n.emit(n.map({x, n.broadcast(n.inputLike(1, x), shapeOf(x))},
               [](Expr a, Expr slope) { return select(a < 0, a * slope, a); }));
}

void importShrink(Node &n) {
  double bias = n.real("bias", 0), bound = n.real("lambd", 0.5);
  activate(n, [&](Expr x) { return select(x < -bound, x + bias, select(x > bound, x - bias, 0)); });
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
      {"Celu", 1, [](Node &n) { activate(n, celu, 1); }, "alpha"},
      {"Dropout", 3, importDropout, "ratio seed", "Not in training mode."},
      {"Elu", 1, [](Node &n) { activate(n, elu, 1); }, "alpha"},
      {"GeGLU", 2, importGeGlu, "approximate"},
      {"Gelu", 1, importGelu, "approximate"},
      {"HardSigmoid", 1, importHardSigmoid, "alpha beta"},
      {"HardSwish", 1, importUnary<hardSwish, Floats>},
      {"LeakyRelu", 1, [](Node &n) { activate(n, leakyRelu, 0.01); }, "alpha"},
      {"Mish", 1, importUnary<mish, Floats>},
      {"PRelu", 2, importPRelu},
      {"Relu", 1, importUnary<relu>},
      {"Selu", 1, importSelu, "alpha gamma"},
      {"Shrink", 1, importShrink, "bias lambd", "Floats only."},
      {"Sigmoid", 1, importUnary<sigmoid, Floats>},
      {"Softplus", 1, importUnary<softplus, Floats>},
      {"Softsign", 1, importUnary<softsign, Floats>},
      {"Swish", 1, [](Node &n) { activate(n, swish, 1); }, "alpha"},
      {"ThresholdedRelu", 1, [](Node &n) { activate(n, thresholdedRelu, 1); }, "alpha"},
  };
  return table;
}

} // namespace warpsmith::import
