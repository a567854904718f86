#include "passes/graph/fusion/PackCodes.h"

#include "dialects/graph/Codes.h"
#include "passes/graph/fusion/ConstantColumns.h"

#include <atomic>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Makes the constants of one right factor. Each is a transposed view, so K is contiguous.
class WeightPacker {
public:
  WeightPacker(OpBuilder &builder, Value factor, const Dequantization &parts)
      : builder(builder), factor(factor), parts(parts), wide(elementTypeOf(factor)),
        code(parts.codes.getElementType()), depth(shapeOf(factor)[0].constantTerm()) {}

  std::optional<PackedWeights> asPartnerOf(const Dequantization &left) {
    PackedWeights packed{.codes = pack("codes", parts.codes, 1, code, [](const Array &codes) {
                           return std::optional(codes.elements);
                         })};
    if (left.blockScales) {
      packed.block = left.block;
      // The block-scaled instruction ignores the sign of a scale.
      packed.scales = packBlocks(
          "scales", parts.blockScales, left.block, left.blockScales->getElementType(),
          [](double scale) { return scale < 0 ? NAN : scale; }, 1);
    }
    return failed ? std::nullopt : std::optional(packed);
  }

  std::optional<PackedWeights> forWidening() {
    int64_t shift = code.isUnsignedInteger() ? int64_t{1} << (code.getIntOrFloatBitWidth() - 1) : 0;
    PackedWeights packed{.codes = prepareCodes(shift)};
    if (parts.blockScales) {
      Type stored = parts.blockScales->getElementType();
      if (!isa<Float8E4M3FNType, Float8E8M0FNUType>(stored))
        stored = wide;
      // The line scales come later, so what overflows here might not have in the model.
      double limit = getLargestCode(wide) / (2 * getLargestCode(code));
      packed.scales = packBlocks(
          "scales", parts.blockScales, parts.block, stored,
          [&](double scale) { return std::abs(scale) <= limit ? scale : NAN; }, 1);
    }
    std::atomic<bool> needsZeros = false;
    auto shifted = [&](double zero) {
      zero += parts.zero - double(shift);
      if (zero != 0)
        needsZeros = true;
      return zero;
    };
    Value zeros = packBlocks("zeros", parts.zeros, parts.block, wide, shifted, 0);
    packed.zeros = needsZeros ? zeros : nullptr;
    packed.block = packed.scales || packed.zeros ? parts.block : 0;
    return failed ? std::nullopt : std::optional(packed);
  }

private:
  /// Gives nothing for a column that kernels would get wrong.
  using Conversion = function_ref<std::optional<std::vector<Scalar>>(const Array &)>;

  Value prepareCodes(int64_t shift) {
    Interleaving order(code, wide);
    auto positions =
        llvm::map_to_vector<0>(llvm::seq(depth), [&](int64_t k) { return order.positionOf(k); });
    Type stored = code.isInteger() ? builder.getIntegerType(code.getIntOrFloatBitWidth()) : code;
    return pack("codes", parts.codes, 1, stored, [&](const Array &codes) {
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
                   Type stored, function_ref<double(double)> change, double otherwise) {
    return pack(role, source.value_or(parts.codes), block, stored, [&](const Array &numbers) {
      std::vector<Scalar> line;
      for (int64_t index = 0; index < numbers.size(); ++index)
        line.push_back(
            roundTo(stored, ofReal(change(source ? numbers.getAsDouble(index) : otherwise))));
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
      if (std::optional<std::vector<Scalar>> line = convert(column))
        lines.set(index, std::move(*line));
      else
        failed = true;
    });
    std::string name = fmt::format("{}.{}", getWeightName(parts.codes.source), role.str());
    return TransposeOp::create(builder, factor.getLoc(), typeOf(matrix).withElementType(stored),
                               std::move(lines).create(builder, factor.getLoc(), name),
                               ArrayRef<int64_t>{1, 0});
  }

  OpBuilder &builder;
  Value factor;
  const Dequantization &parts;
  Type wide, code;
  int64_t depth;
  std::atomic<bool> failed = false;
};

} // namespace

std::optional<PackedWeights> packCodes(OpBuilder &builder, Value factor,
                                       const Dequantization &parts,
                                       const std::optional<Dequantization> &left) {
  WeightPacker packer(builder, factor, parts);
  return left ? packer.asPartnerOf(*left) : packer.forWidening();
}

} // namespace warpsmith::graph
