#include "passes/graph/norms/NormWeights.h"

#include "dialects/graph/Constants.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/weights/ConstantColumns.h"
#include "support/MappedPages.h"
#include "support/NarrowFloat.h"
#include "support/Parallel.h"

#include "llvm/Support/Endian.h"

#include <cmath>

using namespace mlir;
using llvm::support::endian::read16le;

namespace warpsmith::graph {
namespace {

constexpr uint16_t magnitudeBits = 0x7fff;

const NarrowFloat &formatOf(Type type) { return type.isF16() ? float16 : bfloat16; }

/// NaN if any element is.
double findPeak(ConstantOp weights) {
  ArrayRef<char> bytes = getBytes(weights);
  uint16_t largest = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof largest)
    largest = std::max<uint16_t>(largest, read16le(bytes.data() + at) & magnitudeBits);
  return formatOf(elementTypeOf(weights)).decode(largest);
}

/// Rounds some elements the other way, until they add up to zero almost exactly, as `exact` does.
/// Those that lie nearly halfway go first, as they lose least by it.
void cancelSum(const NarrowFloat &format, ArrayRef<double> exact, MutableArrayRef<uint16_t> codes) {
  double sum = 0;
  for (uint16_t code : codes)
    sum += format.decode(code);
  for (double leastShare : {0.4, 0.0}) {
    for (size_t k = 0; k < codes.size() && sum != 0; ++k) {
      double rounded = format.decode(codes[k]), error = rounded - exact[k];
      if (error * sum <= 0)
        continue;
      uint16_t other = codes[k] + (std::abs(rounded) > std::abs(exact[k]) ? -1 : 1);
      double step = rounded - format.decode(other);
      if (std::abs(step) > std::abs(sum) || error / step < leastShare)
        continue;
      codes[k] = other;
      sum -= step;
    }
  }
}

/// Folds the norm into one column, in place. Returns the column's product with the shift.
double foldColumn(const RowNorm &norm, double gain, MutableArrayRef<uint16_t> codes) {
  const NarrowFloat &format = formatOf(norm.type);
  std::vector<double> exact(codes.size());
  double shift = 0, sum = 0;
  for (auto [k, code] : llvm::enumerate(codes)) {
    double weight = format.decode(code);
    shift += weight * norm.shift[k];
    sum += exact[k] = weight * norm.scale[k] * gain;
  }
  double mean = norm.isCentred ? sum / double(codes.size()) : 0;
  for (auto [code, weight] : llvm::zip_equal(codes, exact))
    code = format.encode(weight -= mean);
  if (norm.isCentred)
    cancelSum(format, exact, codes);
  return shift;
}

NormWeights::Factor foldFactor(Product op, MatrixAttr matrix, const RowNorm &norm, double gain) {
  // Neighbouring columns are read together, as they may share cache lines.
  constexpr int64_t band = 32;
  auto source = tensorOf(op, matrix).getDefiningOp<ConstantOp>();
  ArrayRef<char> from = getBytes(source);
  int64_t columns = op.getN().constantTerm(), offset = matrix.getOffset().constantTerm();
  int64_t rowStride = matrix.getRowStride().constantTerm();
  int64_t columnStride = matrix.getColumnStride().constantTerm();
  auto codes = std::make_shared<std::vector<uint16_t>>(columns * norm.width);
  std::vector<double> shift(columns);
  parallelFor(llvm::divideCeil(columns, band), [&](size_t job) {
    int64_t first = int64_t(job) * band, end = std::min(first + band, columns);
    for (int64_t k = 0; k < norm.width; ++k)
      for (int64_t n = first; n < end; ++n)
        (*codes)[n * norm.width + k] =
            read16le(&from[sizeof(uint16_t) * (offset + k * rowStride + n * columnStride)]);
    for (int64_t n = first; n < end; ++n)
      shift[n] = foldColumn(norm, gain, MutableArrayRef(*codes).slice(n * norm.width, norm.width));
  });
  releasePages(from.data(), from.size());

  OpBuilder builder(source);
  ArrayRef bytes(reinterpret_cast<const char *>(codes->data()), codes->size() * sizeof(uint16_t));
  return {createConstant(builder, source.getLoc(), typeOf(source).withShape({columns, norm.width}),
                         bytes, codes, getWeightName(source) + ".normed"),
          std::move(shift)};
}

} // namespace

double findGain(double peak) {
  constexpr int farthest = 40;
  int exponent = 0;
  std::frexp(peak, &exponent);
  return std::ldexp(1, std::clamp(-exponent, -farthest, farthest));
}

double findPeak(ArrayRef<double> numbers) {
  double peak = 0;
  for (double number : numbers)
    peak = std::max(peak, std::abs(number));
  return peak;
}

bool NormWeights::canFold(Product op) {
  constexpr double largestWeight = 0x1p16;
  return !op.isQuantized() && llvm::all_of(op.getBs(), [&](MatrixAttr matrix) {
    auto weights = tensorOf(op, matrix).getDefiningOp<ConstantOp>();
    Dims numbers{matrix.getOffset(), matrix.getRowStride(), matrix.getColumnStride()};
    return weights && hasData(weights) && weights->hasOneUse() &&
           llvm::all_of(numbers, std::mem_fn(&Dim::isConstant)) &&
           findPeak(weights) <= largestWeight;
  });
}

NormWeights::NormWeights(Product op, const RowNorm &norm) {
  // Centring can double a weight, which f16 then still holds.
  constexpr double top = 0x1p14;
  double peak = 0;
  for (MatrixAttr matrix : op.getBs())
    peak = std::max(peak, findPeak(tensorOf(op, matrix).getDefiningOp<ConstantOp>()));
  gain = top * findGain(peak * findPeak(norm.scale));
  for (MatrixAttr matrix : op.getBs())
    factors.push_back(foldFactor(op, matrix, norm, gain));
}

} // namespace warpsmith::graph
