#include "passes/graph/weights/quantize/Weights.h"

#include "dialects/graph/Codes.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/ElementTypes.h"
#include "passes/graph/weights/ConstantColumns.h"
#include "support/Error.h"

#include <numeric>

using namespace mlir;

namespace warpsmith::graph {

Type toType(ElementType wanted, Builder &builder) {
  MLIRContext *context = builder.getContext();
  Type types[] = {
      builder.getI4Type(), Float4E2M1FNType::get(context), Float8E4M3FNType::get(context),
      builder.getI8Type(), Float8E5M2Type::get(context),   Float8E8M0FNUType::get(context),
      builder.getF32Type()};
  return *llvm::find_if(types, [&](Type type) { return toElementType(type) == wanted; });
}

Type getScaleType(const QuantizedFormat &format, Builder &builder, Type factor) {
  return format.scale ? toType(*format.scale, builder) : factor;
}

double getLeastScale(Type scale) {
  // The least whose reciprocal is a normal f32 too.
  constexpr double floor = 0x1p-126;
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
  BlockRounder(const QuantizedFormat &format, Type code, Type scale, Type factor)
      : format(format), scaleType(scale), least(getLeastScale(scale)),
        largestScale(getLargestCode(scale)), largestCode(getLargestCode(code)),
        largestWeight(getLargestCode(factor)), isWhole(code.isInteger()), isFp4(code.isFloat(4)) {}

  /// Appends the block's scale and codes, and returns the squared error.
  double round(ArrayRef<Scalar> block, double outerScale, std::vector<Scalar> &scales,
               std::vector<Scalar> &codes) const {
    double scale = chooseScale(block, outerScale), step = scale * outerScale;
    scales.push_back(ofReal(scale));
    double error = 0;
    for (Scalar value : block) {
      double exact = value.real / step, code = nearest(exact);
      // Rounding must not take a weight out of its type's range.
      while (std::abs(code * step) > largestWeight)
        code = nearest(exact *= 0.995);
      codes.push_back(isWhole ? ofInteger(int64_t(code)) : ofReal(code));
      error += (code * step - value.real) * (code * step - value.real);
    }
    return error;
  }

private:
  double nearest(double exact) const {
    exact = std::clamp(exact, -largestCode - isWhole, largestCode);
    return isWhole || isFp4 ? nearestSpaced(exact) : warpsmith::roundTo(format.code, exact);
  }

  /// For integers, and for FP4, whose codes are half apart below 2, one apart below 4, and then
  /// two. The search calls this for every weight, so it rounds by an addition, with no call or
  /// branch.
  double nearestSpaced(double exact) const {
    constexpr double spacings[] = {0.5, 1, 2};
    double size = std::abs(exact);
    double shift = 0x1.8p52 * spacings[isWhole ? 1 : (size >= 2) + (size >= 4)];
    return std::copysign(size + shift - shift, exact);
  }

  /// With 16 codes, the scale that fits the peak is seldom the best for the rest. So others near it
  /// are tried, and with each the least-squares scale for the codes that it gives.
  double chooseScale(ArrayRef<Scalar> block, double outerScale) const {
    double peak = findPeak(block) / outerScale, best = scaleForPeak(peak);
    if (bitWidth(format.code) > 4 || peak == 0)
      return best;
    double leastError = INFINITY;
    for (double stretch : {1.0, 0.92, 1.07, 1.14, 0.67}) {
      double tried = scaleForPeak(peak / stretch), inverse = 1 / (tried * outerScale);
      double overlap = 0, squares = 0;
      for (Scalar value : block) {
        double code = nearest(value.real * inverse);
        overlap += code * value.real;
        squares += code * code;
      }
      overlap /= outerScale;
      double fitted =
          squares > 0 ? std::clamp(std::abs(overlap) / squares, least, largestScale) : least;
      for (double scale :
           {tried, std::copysign(graph::roundTo(scaleType, ofReal(fitted)).real, tried)})
        // This is the squared error, less the block's own energy.
        if (double error = scale * (scale * squares - 2 * overlap); error < leastError)
          std::tie(leastError, best) = std::tie(error, scale);
    }
    return best;
  }

  double scaleForPeak(double peak) const {
    double size = std::clamp(std::abs(peak) / format.peak, least, largestScale);
    if (format.scale == ElementType::F8E8M0)
      return std::exp2(std::ceil(std::log2(size)));
    // Subnormal scales are so far apart that the nearest might clip the peak.
    if (size < least * (1 << (cast<FloatType>(scaleType).getFPMantissaWidth() - 1)) &&
        format.scale != ElementType::F32)
      size = std::ceil(size / least) * least;
    // With so few codes, it pays to give the peak the one that has no positive twin.
    bool flips = format.code == ElementType::I4 && peak > 0;
    return graph::roundTo(scaleType, ofReal(flips ? -size : size)).real;
  }

  const QuantizedFormat &format;
  Type scaleType;
  double least, largestScale, largestCode, largestWeight;
  bool isWhole, isFp4;
};

} // namespace

/// The second level of scales, for each channel. They are all the same unless that would leave some
/// channel's blocks too little of E4M3's range.
static std::vector<Scalar> chooseOuterScales(ArrayRef<Scalar> peaks, double largestValue) {
  constexpr double widestSpread = 256;
  double peak = std::abs(findPeak(peaks));
  bool areApart = llvm::any_of(
      peaks, [&](Scalar own) { return own.real != 0 && std::abs(own.real) * widestSpread < peak; });
  std::vector<Scalar> scales;
  for (Scalar own : peaks)
    scales.push_back(ofReal(std::max(float((areApart ? std::abs(own.real) : peak) / largestValue),
                                     std::numeric_limits<float>::min())));
  return scales;
}

QuantizedWeights quantizeWeights(OpBuilder &builder, Value matrix, const QuantizedFormat &format) {
  ConstantColumns columns = *ConstantColumns::of(matrix);
  int64_t depth = shapeOf(matrix)[0].constantTerm(), count = shapeOf(matrix)[1].constantTerm();
  int64_t block = format.block ? format.block : depth;
  Type code = toType(format.code, builder);
  Type scale = getScaleType(format, builder, elementTypeOf(matrix));
  std::string name = getWeightName(matrix);

  std::vector<Scalar> peaks(count);
  std::vector<double> energies(count), errors(count);
  columns.forEach([&](int64_t index, const Array &column) {
    peaks[index] = ofReal(findPeak(column.elements));
    for (Scalar value : column.elements)
      energies[index] += value.real * value.real;
  });
  double peak = std::abs(findPeak(peaks));
  if (!std::isfinite(peak))
    refuse("weight '{}' holds {}, which cannot be quantised", name, peak);
  QuantizedWeights result{.energy = std::accumulate(energies.begin(), energies.end(), 0.0)};
  std::vector<Scalar> outer(count, ofReal(1));
  if (format.hasMatrixScale())
    outer = chooseOuterScales(peaks, format.peak * getLargestCode(scale));
  if (llvm::all_of(outer, [&](Scalar each) { return each.real == outer.front().real; }))
    result.matrixScale = outer.front().real;
  else
    result.channelScales =
        Array{builder.getF32Type(), {count, 1}, outer}.toConstant(builder, matrix.getLoc());

  BlockRounder rounder(format, code, scale, elementTypeOf(matrix));
  ConstantRows allCodes(code, count, depth);
  ConstantRows allScales(scale, count, llvm::divideCeil(depth, block), getStorageBytes(scale, 1));
  columns.forEach([&](int64_t index, const Array &column) {
    std::vector<Scalar> scales, codes;
    codes.reserve(depth);
    for (int64_t first = 0; first < depth; first += block)
      errors[index] += rounder.round(ArrayRef(column.elements).drop_front(first).take_front(block),
                                     outer[index].real, scales, codes);
    allCodes.set(index, std::move(codes));
    allScales.set(index, std::move(scales));
  });
  result.errorEnergy = std::accumulate(errors.begin(), errors.end(), 0.0);
  result.codes = std::move(allCodes).create(builder, matrix.getLoc(), name);
  result.scales = std::move(allScales).create(builder, matrix.getLoc(), name + ".scale");
  return result;
}

} // namespace warpsmith::graph
