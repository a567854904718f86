#include "compiler/trial/Substance.h"

#include <cmath>

namespace warpsmith::trial {

double substanceOf(const graph::Array &reference, mlir::Type type) {
  constexpr double ifAllAlike = 1e-3;
  int64_t finite = 0;
  double least = INFINITY, most = -INFINITY;
  for (graph::Scalar element : reference.elements) {
    double value =
        reference.isFloat() ? graph::roundTo(type, element).real : double(element.integer);
    if (std::isfinite(value))
      ++finite, least = std::min(least, value), most = std::max(most, value);
  }
  if (finite == 0)
    return 0;
  return double(finite) / double(reference.size()) * (finite > 1 && least == most ? ifAllAlike : 1);
}

} // namespace warpsmith::trial
