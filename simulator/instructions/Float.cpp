// Floating-point arithmetic. Approximate instructions are as exact as the host's library.

#include "simulator/instructions/Families.h"
#include "simulator/instructions/Values.h"

#include <cmath>

namespace warpsmith::sim {

namespace {

// clang-format off
template <typename T> T add(T a, T b) { return a + b; }
template <typename T> T subtract(T a, T b) { return a - b; }
template <typename T> T multiply(T a, T b) { return a * b; }
template <typename T> T divide(T a, T b) { return a / b; }
template <typename T> T fusedMultiplyAdd(T a, T b, T c) { return std::fma(a, b, c); }
template <typename T> T negate(T a) { return -a; }
template <typename T> T absolute(T a) { return std::abs(a); }
template <typename T> T copySign(T sign, T a) { return std::copysign(a, sign); }
template <typename T> T reciprocal(T a) { return 1 / a; }
template <typename T> T squareRoot(T a) { return std::sqrt(a); }
template <typename T> T reciprocalRoot(T a) { return T(1 / std::sqrt(double{a})); }
// clang-format on

/// Beyond 2^126 the reciprocal that div.approx multiplies by is flushed to zero.
float divideApproximately(float a, float b) {
  return std::abs(b) > 0x1p126f ? a * std::copysign(0.f, b) : a / b;
}

/// NaN loses to a number, and -0 is less than +0.
template <typename T>
T minimum(T a, T b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

template <typename T>
T maximum(T a, T b) {
  return -minimum(-a, -b);
}

template <typename T>
T keepNan(T result, T a, T b) {
  return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : result;
}

/// Without the host's own instruction, each lane would call the C library.
WARPSMITH_SIM_WIDE_VECTORS void runFusedMultiplyAdd(Warp &warp, const Instruction &step,
                                                    Mask lanes) {
  runLanewise<fusedMultiplyAdd<float>>(warp, step, lanes);
}

Operation unaryOperation(Decoder &d, Type type) {
  if (d.name == "neg")
    return FOR_FLOAT(type, negate);
  if (d.name == "abs")
    return FOR_FLOAT(type, absolute);
  if (d.name == "rcp")
    return FOR_FLOAT(type, reciprocal);
  if (d.name == "sqrt")
    return FOR_FLOAT(type, squareRoot);
  if (d.name == "rsqrt")
    return FOR_FLOAT(type, reciprocalRoot);
  if (type == Type::F64)
    d.unknown();
  if (d.name == "ex2")
    return lanewise<[](float a) { return std::exp2(a); }>;
  if (d.name == "lg2")
    return lanewise<[](float a) { return std::log2(a); }>;
  if (d.name == "sin")
    return lanewise<[](float a) { return std::sin(a); }>;
  if (d.name == "cos")
    return lanewise<[](float a) { return std::cos(a); }>;
  if (d.name == "tanh")
    return lanewise<[](float a) { return std::tanh(a); }>;
  d.unknown();
}

Operation binaryOperation(Decoder &d, Type type, bool approximate) {
  if (d.name == "add")
    return FOR_FLOAT(type, add);
  if (d.name == "sub")
    return FOR_FLOAT(type, subtract);
  if (d.name == "mul")
    return FOR_FLOAT(type, multiply);
  if (d.name == "div")
    return approximate && type == Type::F32 ? lanewise<divideApproximately>
                                            : FOR_FLOAT(type, divide);
  if (d.name == "copysign")
    return FOR_FLOAT(type, copySign);
  d.unknown();
}

struct Modifiers {
  Rounding rounding;
  bool approximate, flushes, saturates, relu, keepsNan;
};

/// On widened sources.
Slot computeWide(Decoder &d, Type type, std::span<Slot> sources, const Modifiers &modifiers) {
  if ((d.name == "min" || d.name == "max") && sources.size() >= 2) {
    Slot result = sources[0];
    for (Slot next : sources.subspan(1)) {
      Slot chosen = d.compute(d.name == "min" ? FOR_FLOAT(type, minimum) : FOR_FLOAT(type, maximum),
                              {result, next});
      result =
          modifiers.keepsNan ? d.compute(FOR_FLOAT(type, keepNan), {chosen, result, next}) : chosen;
    }
    return result;
  }
  if (sources.size() == 1)
    return d.compute(unaryOperation(d, type), {sources[0]}, modifiers.rounding);
  if (sources.size() == 2)
    return d.compute(binaryOperation(d, type, modifiers.approximate), {sources[0], sources[1]},
                     modifiers.rounding);
  if (sources.size() != 3 || (d.name != "fma" && d.name != "mad"))
    d.unknown();
  return d.compute(type == Type::F64 ? lanewise<fusedMultiplyAdd<double>>
                                     : Operation{runFusedMultiplyAdd, Width::Word},
                   {sources[0], sources[1], sources[2]}, modifiers.rounding);
}

/// Such as fma.f32.f16, where only the last source is f32.
void decodeMixedPrecision(Decoder &d, const Modifiers &modifiers) {
  d.requireCapability(100);
  Type half = d.takeType();
  std::vector<Slot> sources;
  for (size_t index = 1; index < d.operandCount(); ++index) {
    Type type = index + 1 < d.operandCount() ? half : Type::F32;
    sources.push_back(widen(d, d.source(index, type), type));
  }
  Slot result = computeWide(d, Type::F32, sources, modifiers);
  d.assign(0, clamp(d, result, Type::F32, modifiers.saturates, modifiers.relu), Type::F32);
}

} // namespace

void decodeFloatArithmetic(Decoder &d, Type type) {
  Modifiers modifiers{.rounding = d.takeRounding().value_or(Rounding::Nearest),
                      .approximate = d.take("approx"),
                      .flushes = d.take("ftz"),
                      .saturates = d.take("sat"),
                      .relu = d.take("relu"),
                      .keepsNan = d.take("NaN")};
  d.take("full");
  if (type == Type::F32 && (d.has("f16") || d.has("bf16")))
    return decodeMixedPrecision(d, modifiers);
  Type element = elementOf(type);
  if (type == Type::F32x2)
    d.requireCapability(100);
  if (element == Type::BF16 && (d.name == "add" || d.name == "sub" || d.name == "mul" ||
                                d.name == "ex2" || d.name == "tanh"))
    d.requireCapability(90);

  // Rounding to f32 and again to 16 bits is harmless for every operation but fma.
  Type wide =
      element == Type::F64 || (bitsOf(element) == 16 && d.name == "fma") ? Type::F64 : Type::F32;
  mapElements(d, type, [&](std::span<Slot> sources) {
    for (Slot &source : sources) {
      source = widen(d, modifiers.flushes ? flushSubnormal(d, source, element) : source, element);
      if (wide == Type::F64 && element != wide)
        source = narrow(d, source, Type::F32, wide);
    }
    Slot result = computeWide(d, wide, sources, modifiers);
    result = narrow(d, clamp(d, result, wide, modifiers.saturates, modifiers.relu), wide, element);
    return modifiers.flushes ? flushSubnormal(d, result, element) : result;
  });
}

} // namespace warpsmith::sim
