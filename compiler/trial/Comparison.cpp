#include "compiler/trial/Comparison.h"

#include "support/HostTensor.h"

#include <fmt/format.h>

#include <cmath>

namespace warpsmith::trial {

using graph::Array;

static std::string describeElement(const Array &actual, const Array &reference, int64_t index) {
  std::vector<int64_t> coordinates;
  for (auto [extent, stride] : llvm::zip(actual.shape, actual.getStrides()))
    coordinates.push_back(index / stride % extent);
  auto valueOf = [&](const Array &array) -> std::string {
    graph::Scalar value = array.elements[index];
    if (!array.isFloat())
      return std::to_string(value.integer);
    return std::isnan(value.real) ? "nan" : fmt::format("{:.6g}", value.real);
  };
  return fmt::format("element {} is {}, not {}", formatShape(coordinates), valueOf(actual),
                     valueOf(reference));
}

static double rootMeanSquare(const Array &array) {
  // Squares of large doubles would overflow.
  long double sum = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < array.size(); ++i)
    if (long double value = array.getAsDouble(i); std::isfinite(value))
      sum += value * value, ++count;
  return count ? std::sqrt(sum / count) : 0;
}

/// The error of one element. Infinite if it must match exactly and does not.
static double distance(const Array &actual, const Array &expected, int64_t index) {
  graph::Scalar got = actual.elements[index], wanted = expected.elements[index];
  if (!actual.isFloat())
    return got.integer == wanted.integer ? 0 : INFINITY;
  if (got.real == wanted.real || (std::isnan(got.real) && std::isnan(wanted.real)))
    return 0;
  return std::isfinite(got.real) && std::isfinite(wanted.real) ? std::fabs(got.real - wanted.real)
                                                               : INFINITY;
}

Comparison compare(const Array &actual, const Array &reference, Budget budget) {
  if (actual.shape != reference.shape)
    return {.passed = false,
            .error = INFINITY,
            .wrongCount = actual.size(),
            .worstElement = fmt::format("the shape is {}, not {}", formatShape(actual.shape),
                                        formatShape(reference.shape))};
  Array expected = reference;
  for (graph::Scalar &element : expected.elements)
    element = graph::roundTo(actual.elementType, element);
  double scale = rootMeanSquare(expected);
  if (scale == 0)
    scale = 1;

  Comparison result;
  double squares = 0, worst = 0;
  int64_t finiteCount = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    double size = std::fabs(expected.getAsDouble(i)), apart = distance(actual, expected, i);
    double relative = std::isfinite(size) ? apart / (size + scale) : apart;
    finiteCount += std::isfinite(size);
    squares += (apart / scale) * (apart / scale);
    result.wrongCount += relative > budget.elementLimit();
    if (relative > worst)
      worst = relative, result.worstIndex = i;
  }
  result.error = std::sqrt(squares / std::max<int64_t>(finiteCount, 1));
  result.worstError = worst;
  result.passed = result.error <= budget.limit && result.wrongCount == 0;
  if (!actual.isFloat() && result.wrongCount > 0 && result.wrongCount <= budget.flips)
    result.passed = true, result.error = double(result.wrongCount) / double(actual.size());
  if (worst > 0)
    result.worstElement = describeElement(actual, expected, result.worstIndex);
  return result;
}

std::string Comparison::describe() const {
  return fmt::format("{} (error {:.1e}; {} past the limit for one element)", worstElement, error,
                     wrongCount);
}

} // namespace warpsmith::trial
