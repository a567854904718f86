#include "passes/graph/weights/PackCodes.h"

#include "dialects/graph/Codes.h"
#include "passes/graph/rewrite/TensorBuilder.h"
#include "passes/graph/weights/ConstantColumns.h"
#include "passes/graph/weights/Lookups.h"
#include "support/ElementType.h"

#include "llvm/ADT/BitVector.h"

#include <atomic>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// What becomes of `(code - zero) * scale` in f16, whose range is far less than that of scales.
class HalfRange {
public:
  /// No scale may exceed `limit`.
  HalfRange(const Dequantization &parts, double limit)
      : limit(limit), largestCode(getLargestCode(parts.codes.getElementType())),
        hasWholeCodes(parts.codes.getElementType().isInteger()),
        later(parts.lineScales.empty() ? std::abs(parts.scale) : INFINITY) {}

  /// Whether a block with this scale loses no more than its last bits.
  bool holds(double scale) const {
    double size = std::abs(scale), error = errorOf(size);
    bool staysNormal = size * largestCode >= 0x1p-10 || (hasWholeCodes && error == 0);
    return size <= emptyScale || (size <= limit && error <= size * 0x1p-11 && staysNormal);
  }

  /// The power of two that takes the largest scale of a column to the top of the range.
  int chooseShift(double largest) const {
    return largest > emptyScale ? std::clamp(std::ilogb(limit / largest), -126, 126) : 0;
  }

  /// The shifted scale. NaN if its block would lose more than the model's own f16 weights do.
  double shift(double scale, int by) const {
    if (std::abs(scale) <= emptyScale)
      return scale;
    double shifted = std::ldexp(scale, by);
    double lost = std::ldexp(errorOf(shifted) * largestCode + step / 2, -by) * later;
    return holds(shifted) || lost <= step ? shifted : NAN;
  }

private:
  /// Between subnormals.
  static constexpr double step = 0x1p-24;
  /// E8M0 has no zero, so its least scales stand for blocks of zeros.
  static constexpr double emptyScale = 0x1p-126;

  static double errorOf(double scale) {
    return std::abs(warpsmith::roundTo(ElementType::F16, scale) - scale);
  }

  double limit, largestCode;
  bool hasWholeCodes;
  /// What the sums are multiplied by, at most.
  double later;
};

/// Makes the constants of one right factor. Each is a transposed view, so K is contiguous.
class WeightPacker {
public:
  WeightPacker(OpBuilder &builder, Value factor, const Dequantization &parts)
      : builder(builder), factor(factor), parts(parts), wide(elementTypeOf(factor)),
        code(parts.codes.getElementType()), depth(shapeOf(factor)[0].constantTerm()),
        count(shapeOf(factor)[1].constantTerm()) {}

  std::optional<PackedFactor> asPartnerOf(const Dequantization &left) {
    PackedWeights packed;
    // The block-scaled instruction takes scales without signs, so those move into the codes.
    std::vector<llvm::BitVector> negatives(count);
    if (left.blockScales) {
      packed.block = left.block;
      auto takeSign = [&](int64_t column, double scale) {
        negatives[column].push_back(scale < 0);
        return std::abs(scale);
      };
      packed.scales = packBlocks("scales", parts.blockScales, left.block,
                                 left.blockScales->getElementType(), takeSign, 1);
    }
    packed.codes = pack("codes", parts.codes, 1, code, [&](int64_t column, const Array &codes) {
      std::vector<Scalar> line = codes.elements;
      for (int64_t block : negatives[column].set_bits())
        for (Scalar &each :
             MutableArrayRef(line).drop_front(block * left.block).take_front(left.block))
          each.real = -each.real;
      return std::optional(std::move(line));
    });
    return failed ? std::nullopt : std::optional(PackedFactor{packed});
  }

  std::optional<PackedFactor> forWidening() {
    int64_t shift = code.isUnsignedInteger() ? int64_t{1} << (code.getIntOrFloatBitWidth() - 1) : 0;
    PackedFactor result{{.codes = prepareCodes(shift)}};
    PackedWeights &packed = result.weights;
    std::vector<double> largestZeros(count);
    auto shifted = [&](int64_t column, double zero) {
      zero += parts.zero - double(shift);
      largestZeros[column] = std::max(largestZeros[column], std::abs(zero));
      return zero;
    };
    Value zeros = packBlocks("zeros", parts.zeros, parts.block, wide, shifted, 0);
    double largestZero = count ? *llvm::max_element(largestZeros) : 0;
    packed.zeros = largestZero != 0 ? zeros : nullptr;
    if (parts.blockScales)
      packScales(result, getLargestCode(code) + std::max(getLargestCode(code), largestZero + 1));
    packed.block = packed.scales || packed.zeros ? parts.block : 0;
    if (failed)
      return std::nullopt;
    if (shift == 0)
      shareWithLookups(packed.codes);
    return result;
  }

private:
  /// Takes a column and its number. Gives nothing for one that kernels would get wrong.
  using Conversion = function_ref<std::optional<std::vector<Scalar>>(int64_t, const Array &)>;

  /// Lets an embedding that is tied to these weights read the packed codes, so that they are stored
  /// only once.
  void shareWithLookups(Value packed) {
    Interleaving order(code, wide);
    SmallVector<GatherOp> lookups = findLookups(parts.codes.create(builder, 0));
    if (lookups.empty() || depth % order.groupSize() != 0)
      return;
    Value lines = skipViews(packed);
    lines.getDefiningOp()->moveAfter(parts.codes.source.getDefiningOp());
    TensorBuilder views(factor.getLoc(), builder.getContext());
    views.setInsertionPointAfterValue(lines);
    auto [lanes, halves, steps] = order.groupShape();
    Value groups = views.reshape(lines, {count, depth / order.groupSize(), lanes, halves, steps});
    Value table = views.reshape(views.moveAxis(groups, 4, 2), {count, depth});
    for (GatherOp lookup : lookups)
      lookup.getSourceMutable().set(table);
  }

  /// The scales by which kernels multiply numbers up to `reach`, in the wide type. Line scales come
  /// later, so what leaves that type's range here might not have in the model.
  void packScales(PackedFactor &result, double reach) {
    double limit = getLargestCode(wide) / reach;
    HalfRange half(parts, limit);
    std::vector<int> shifts = wide.isF16() ? chooseShifts(half) : std::vector<int>();
    Type stored = parts.blockScales->getElementType();
    if (!isa<Float8E8M0FNUType>(stored) && (!isa<Float8E4M3FNType>(stored) || !shifts.empty()))
      stored = wide;
    auto fit = [&](int64_t column, double scale) -> double {
      scale = shifts.empty() ? scale : half.shift(scale, shifts[column]);
      return std::abs(scale) <= limit ? scale : NAN;
    };
    result.weights.scales = packBlocks("scales", parts.blockScales, parts.block, stored, fit, 1);
    if (shifts.empty())
      return;
    Array undo = Array::zeros(builder.getF32Type(), {1, count});
    for (auto [scale, shift] : llvm::zip_equal(undo.elements, shifts))
      scale.real = std::ldexp(1, -shift);
    result.columnScales = undo.toConstant(builder, factor.getLoc());
  }

  /// For each column. Empty if all scales can stay as they are.
  std::vector<int> chooseShifts(const HalfRange &half) {
    std::vector<int> shifts(count);
    std::atomic<bool> areNeeded = false;
    if (auto columns = ConstantColumns::of(parts.blockScales->create(builder, 0, parts.block)))
      columns->forEach([&](int64_t column, const Array &scales) {
        double largest = 0;
        for (Scalar scale : scales.elements) {
          largest = std::max(largest, std::abs(scale.real));
          if (!half.holds(scale.real))
            areNeeded = true;
        }
        shifts[column] = half.chooseShift(largest);
      });
    return areNeeded ? shifts : std::vector<int>();
  }

  Value prepareCodes(int64_t shift) {
    Interleaving order(code, wide);
    auto positions =
        llvm::map_to_vector<0>(llvm::seq(depth), [&](int64_t k) { return order.positionOf(k); });
    Type stored = code.isInteger() ? builder.getIntegerType(code.getIntOrFloatBitWidth()) : code;
    return pack("codes", parts.codes, 1, stored, [&](int64_t, const Array &codes) {
      std::vector<Scalar> line(llvm::alignTo(depth, order.groupSize()));
      bool areFinite = true;
      for (auto [position, each] : llvm::zip_equal(positions, codes.elements)) {
        line[position] = codes.isFloat() ? each : ofInteger(each.integer - shift);
        areFinite &= !codes.isFloat() || std::isfinite(each.real);
      }
      return areFinite ? std::optional(std::move(line)) : std::nullopt;
    });
  }

  /// One number for each block. Where there is no `source`, each is `otherwise`.
  Value packBlocks(StringRef role, const std::optional<Ingredient> &source, int64_t block,
                   Type stored, function_ref<double(int64_t column, double)> change,
                   double otherwise) {
    return pack(
        role, source.value_or(parts.codes), block, stored,
        [&](int64_t column, const Array &numbers) {
          std::vector<Scalar> line;
          for (int64_t index = 0; index < numbers.size(); ++index)
            line.push_back(roundTo(
                stored, ofReal(change(column, source ? numbers.getAsDouble(index) : otherwise))));
          bool areFinite = llvm::all_of(line, [](Scalar each) { return std::isfinite(each.real); });
          return areFinite ? std::optional(std::move(line)) : std::nullopt;
        });
  }

  Value pack(StringRef role, const Ingredient &source, int64_t step, Type stored,
             Conversion convert) {
    Value matrix = source.create(builder, 0, step);
    std::optional<ConstantColumns> columns = failed ? std::nullopt : ConstantColumns::of(matrix);
    if (!columns) {
      failed = true;
      return nullptr;
    }
    ConstantRows lines(stored, shapeOf(matrix)[1].constantTerm(),
                       shapeOf(matrix)[0].constantTerm());
    columns->forEach([&](int64_t index, const Array &column) {
      if (std::optional<std::vector<Scalar>> line = convert(index, column))
        lines.set(index, std::move(*line));
      else
        failed = true;
    });
    std::string name = fmt::format("{}.{}", getWeightName(parts.codes.source), role.str());
    Value packed = std::move(lines).create(builder, factor.getLoc(), name);
    return TensorBuilder(factor.getLoc(), builder).transpose(packed);
  }

  OpBuilder &builder;
  Value factor;
  const Dequantization &parts;
  Type wide, code;
  int64_t depth, count;
  std::atomic<bool> failed = false;
};

} // namespace

std::optional<PackedFactor> packCodes(OpBuilder &builder, Value factor, const Dequantization &parts,
                                      const std::optional<Dequantization> &left) {
  WeightPacker packer(builder, factor, parts);
  return left ? packer.asPartnerOf(*left) : packer.forWidening();
}

} // namespace warpsmith::graph
