#include "passes/graph/quantize/Weights.h"

#include "dialects/graph/Codes.h"
#include "passes/graph/fusion/ConstantColumns.h"
#include "support/Error.h"

#include <numeric>

using namespace mlir;

namespace warpsmith::graph {

static Type toType(ElementType type, Builder &builder) {
  switch (type) {
  case ElementType::I4:
  case ElementType::I8:
    return builder.getIntegerType(bitWidth(type));
  case ElementType::F4E2M1:
    return builder.getType<Float4E2M1FNType>();
  case ElementType::F8E4M3:
    return builder.getType<Float8E4M3FNType>();
  case ElementType::F8E5M2:
    return builder.getType<Float8E5M2Type>();
  case ElementType::F8E8M0:
    return builder.getType<Float8E8M0FNUType>();
  default:
    return builder.getF32Type();
  }
}

Type getCodeType(const QuantizedFormat &format, Builder &builder) {
  return toType(format.code, builder);
}

Type getScaleType(const QuantizedFormat &format, Builder &builder, Type factor) {
  return format.scale ? toType(*format.scale, builder) : factor;
}

double getLeastScale(Type scale) {
  // Well inside f32, where the hardware's reciprocal flushes.
  constexpr double floor = 0x1p-100;
  const llvm::fltSemantics &semantics = cast<FloatType>(scale).getFloatSemantics();
  return std::max(APFloat::getSmallest(semantics).convertToDouble(), floor);
}

/// The value of greatest size, with its sign; NaN if there is one.
static double findPeak(ArrayRef<Scalar> values) {
  double peak = 0;
  for (Scalar value : values)
    if (std::abs(value.real) > std::abs(peak) || std::isnan(value.real))
      peak = value.real;
  return peak;
}

namespace {

class BlockRounder {
public:
  BlockRounder(const QuantizedFormat &format, Type code, Type scale, double matrixScale)
      : format(format), scaleType(scale), matrixScale(matrixScale), least(getLeastScale(scale)),
        largestScale(getLargestCode(scale)), largestCode(getLargestCode(code)) {}

  /// Appends the block's scale and codes, and returns the squared error.
  double round(ArrayRef<Scalar> block, std::vector<Scalar> &scales,
               std::vector<Scalar> &codes) const {
    double scale = chooseScale(findPeak(block) / matrixScale), step = scale * matrixScale;
    scales.push_back(ofReal(scale));
    bool isWhole = !isFloat(format.code);
    double error = 0;
    for (Scalar value : block) {
      double exact = std::clamp(value.real / step, -largestCode - isWhole, largestCode);
      double code = isWhole ? std::nearbyint(exact) : warpsmith::roundTo(format.code, exact);
      codes.push_back(isWhole ? ofInteger(int64_t(code)) : ofReal(code));
      error += (code * step - value.real) * (code * step - value.real);
    }
    return error;
  }

private:
  double chooseScale(double peak) const {
    double size = std::clamp(std::abs(peak) / format.peak, least, largestScale);
    if (format.scale == ElementType::F8E8M0)
      return std::exp2(std::ceil(std::log2(size)));
    // With so few codes, it pays to give the peak the one that has no positive twin.
    bool flips = format.code == ElementType::I4 && peak > 0;
    return graph::roundTo(scaleType, ofReal(flips ? -size : size)).real;
  }

  const QuantizedFormat &format;
  Type scaleType;
  double matrixScale, least, largestScale, largestCode;
};

} // namespace

std::optional<QuantizedWeights> quantizeWeights(OpBuilder &builder, Value matrix,
                                                const QuantizedFormat &format) {
  std::optional<ConstantColumns> columns = ConstantColumns::of(matrix);
  if (!columns)
    return std::nullopt;
  int64_t depth = shapeOf(matrix)[0].constantTerm(), count = shapeOf(matrix)[1].constantTerm();
  int64_t block = format.block ? format.block : depth;
  Type code = getCodeType(format, builder);
  Type scale = getScaleType(format, builder, elementTypeOf(matrix));
  std::string name = getWeightName(matrix);

  std::vector<Scalar> peaks(count);
  std::vector<double> energies(count), errors(count);
  columns->forEach([&](int64_t index, const Array &column) {
    peaks[index] = ofReal(findPeak(column.elements));
    for (Scalar value : column.elements)
      energies[index] += value.real * value.real;
  });
  double peak = std::abs(findPeak(peaks));
  if (!std::isfinite(peak))
    refuse("weight '{}' holds {}, which cannot be quantised", name, peak);
  QuantizedWeights result{.energy = std::accumulate(energies.begin(), energies.end(), 0.0)};
  if (format.hasMatrixScale())
    result.matrixScale = float(std::max(peak / (format.peak * getLargestCode(scale)),
                                        getLeastScale(builder.getF32Type())));

  BlockRounder rounder(format, code, scale, result.matrixScale);
  ConstantRows allCodes(code, count, depth);
  ConstantRows allScales(scale, count, llvm::divideCeil(depth, block));
  columns->forEach([&](int64_t index, const Array &column) {
    std::vector<Scalar> scales, codes;
    codes.reserve(depth);
    for (int64_t first = 0; first < depth; first += block)
      errors[index] += rounder.round(ArrayRef(column.elements).drop_front(first).take_front(block),
                                     scales, codes);
    allCodes.set(index, std::move(codes));
    allScales.set(index, std::move(scales));
  });
  result.errorEnergy = std::accumulate(errors.begin(), errors.end(), 0.0);
  result.codes = std::move(allCodes).create(builder, matrix.getLoc(), name);
  result.scales = std::move(allScales).create(builder, matrix.getLoc(), name + ".scale");
  return result;
}

} // namespace warpsmith::graph
