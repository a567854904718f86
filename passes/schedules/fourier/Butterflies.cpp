#include "passes/schedules/fourier/Butterflies.h"

#include "dialects/graph/ScalarConstants.h"

#include <numbers>

using namespace mlir;

namespace warpsmith::schedules {

static constexpr double fullTurn = 2 * std::numbers::pi;

Value Butterflies::add(ArrayRef<Summand> given) const {
  auto terms = llvm::filter_to_vector(given, [](Summand term) { return term.frag && term.factor; });
  if (terms.empty())
    return {};
  Values frags = llvm::map_to_vector<4>(terms, std::mem_fn(&Summand::frag));
  // LLVM drops the products with 1 and -1.
  return kernel.map(layoutOf(frags.front()), frags, [&](ValueRange x) {
    Value sum = arith::MulFOp::create(kernel, x[0], createF32(kernel, terms[0].factor));
    for (auto [term, element] : llvm::drop_begin(llvm::zip_equal(terms, x)))
      sum = math::FmaOp::create(kernel, element, createF32(kernel, term.factor), sum);
    return sum;
  });
}

ComplexFrag Butterflies::addTurned(ArrayRef<ComplexFrag> x, int first, int steps,
                                   int period) const {
  SmallVector<Summand> real, imaginary;
  for (auto [index, element] : llvm::enumerate(x)) {
    int turned = (first + int(index) * steps) % period;
    double angle = sign * fullTurn * turned / period, cos = std::cos(angle), sin = std::sin(angle);
    // Quarter turns are exact.
    if (4 * turned % period == 0)
      cos = std::round(cos), sin = std::round(sin);
    real.append({{cos, element.real}, {-sin, element.imaginary}});
    imaginary.append({{cos, element.imaginary}, {sin, element.real}});
  }
  return {add(real), add(imaginary)};
}

/// Cooley and Tukey's step, by the least factor.
ComplexFrags Butterflies::transform(ArrayRef<ComplexFrag> x) const {
  int length = x.size(), factor = 2;
  if (length == 1)
    return ComplexFrags(x);
  while (length % factor)
    ++factor;
  int rest = length / factor;
  SmallVector<ComplexFrags> strands(factor);
  for (auto [index, element] : llvm::enumerate(x))
    strands[index % factor].push_back(element);
  for (ComplexFrags &strand : strands)
    strand = transform(strand);

  ComplexFrags spectrum(length);
  for (int bin = 0; bin < rest; ++bin) {
    ComplexFrags turned;
    for (auto [index, strand] : llvm::enumerate(strands))
      turned.push_back(addTurned(strand[bin], int(index) * bin, 0, length));
    for (int high = 0; high < factor; ++high)
      spectrum[high * rest + bin] = addTurned(turned, 0, high, factor);
  }
  return spectrum;
}

ComplexFrag Butterflies::multiply(ComplexFrag a, ComplexFrag b) const {
  auto addProducts = [&](ValueRange frags, bool subtracts) {
    return kernel.map(layoutOf(frags.front()), frags, [&](ValueRange x) {
      Value second = arith::MulFOp::create(kernel, x[2], x[3]);
      return math::FmaOp::create(kernel, x[0], x[1],
                                 subtracts ? arith::NegFOp::create(kernel, second) : second);
    });
  };
  return {addProducts({a.real, b.real, a.imaginary, b.imaginary}, /*subtracts=*/true),
          addProducts({a.real, b.imaginary, a.imaginary, b.real}, /*subtracts=*/false)};
}

/// By Taylor's series, which is short for these angles. A table would cost a wait for memory.
ComplexFrag Butterflies::computeRoot(const tile::Layout &layout, const Dim &steps, int period,
                                     double largestAngle) const {
  constexpr double negligible = 0x1p-27;
  auto sumSeries = [&](int power) {
    SmallVector<double> coefficients{1};
    for (int n = power; std::abs(coefficients.back()) * std::pow(largestAngle, n) > negligible;
         n += 2)
      coefficients.push_back(-coefficients.back() / ((n + 1) * (n + 2)));
    coefficients.pop_back();
    return kernel.map(layout, {}, [&](ValueRange) -> Value {
      Value count = arith::SIToFPOp::create(kernel, kernel.getF32Type(), kernel.indices.i32(steps));
      Value angle =
          arith::MulFOp::create(kernel, count, createF32(kernel, sign * fullTurn / period));
      Value square = arith::MulFOp::create(kernel, angle, angle);
      Value sum = createF32(kernel, coefficients.back());
      for (double coefficient : llvm::drop_begin(llvm::reverse(coefficients)))
        sum = math::FmaOp::create(kernel, sum, square, createF32(kernel, coefficient));
      return power ? arith::MulFOp::create(kernel, sum, angle) : sum;
    });
  };
  return {sumSeries(0), sumSeries(1)};
}

void Butterflies::twiddle(MutableArrayRef<ComplexFrag> x, const Dim &steps, int period) const {
  ComplexFrags powers(x.size());
  powers[1] = computeRoot(layoutOf(x.front().real), steps, period, fullTurn / x.size());
  for (size_t i = 1; i < x.size(); ++i) {
    if (i > 1)
      powers[i] = multiply(powers[i / 2], powers[i - i / 2]);
    x[i] = multiply(x[i], powers[i]);
  }
}

} // namespace warpsmith::schedules
