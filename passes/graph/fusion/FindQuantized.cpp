// Finds the products whose weights are dequantised codes, and stores those codes as the kernels
// want them. The products stay as they are; the plan is told what to multiply instead.

#include "dialects/graph/Codes.h"
#include "passes/graph/fusion/ConstantColumns.h"
#include "passes/graph/fusion/Dequantization.h"
#include "passes/graph/fusion/Plan.h"

#include <atomic>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Whether tensor cores have an instruction for the two sets of codes as they are.
bool arePair(const Dequantization &a, const Dequantization &b) {
  Type left = a.codes.getElementType(), right = b.codes.getElementType();
  unsigned bits = left.getIntOrFloatBitWidth();
  if (!isa<FloatType>(left) || !right.isFloat(bits) || a.zeros || b.zeros || a.zero != 0 ||
      b.zero != 0)
    return false;
  if (!a.blockScales)
    return bits == 8 && !b.blockScales;
  Type scale = a.blockScales->getElementType();
  bool isMx = isa<Float8E8M0FNUType>(scale) && a.block == 32;
  bool isNvfp4 = isa<Float8E4M3FNType>(scale) && a.block == 16 && bits == 4;
  return (isMx || isNvfp4) && b.block % a.block == 0 &&
         (!b.blockScales || b.blockScales->getElementType() == scale);
}

/// Makes the constants of one right factor. Each is a transposed view, so K is contiguous.
class WeightPacker {
public:
  WeightPacker(OpBuilder &builder, Value factor, const Dequantization &parts)
      : builder(builder), factor(factor), parts(parts), wide(elementTypeOf(factor)),
        code(parts.codes.getElementType()), depth(shapeOf(factor)[0].constantTerm()) {}

  /// For multiplying with `left` as they are.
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

  /// For widening in registers.
  std::optional<PackedWeights> prepared() {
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

class Finder {
public:
  explicit Finder(const Ranges &ranges) : ranges(ranges) {}

  std::optional<QuantizedProduct> match(DotOp dot) {
    if (rankOf(dot) != 2 || !typeOf(dot.getRhs()).getStaticShape() ||
        !typeOf(dot.getRhs()).getComputeType().isF32())
      return std::nullopt;
    std::optional<Dequantization> right = matchDequantization(dot.getRhs(), 0, ranges);
    if (!right)
      return std::nullopt;
    std::optional<Dequantization> left = matchDequantization(dot.getLhs(), 1, ranges);
    // Rows of activations are copied in whole bytes.
    bool hasOddRows = right->codes.getElementType().isFloat(4) &&
                      shapeOf(dot.getRhs())[0].constantTerm() % 2 != 0;
    if (left && (hasOddRows || !arePair(*left, *right)))
      left.reset();

    OpBuilder builder(dot);
    std::optional<PackedWeights> weights = packOnce(builder, dot.getRhs(), *right, left);
    if (!weights)
      return std::nullopt;
    QuantizedProduct product{.left = dot.getLhs(), .right = *weights};
    scaleAfterwards(builder, dot, *right, 0, product);
    if (left) {
      product.left = left->codes.create(builder, 1);
      if (left->blockScales)
        product.leftScales = left->blockScales->create(builder, 1, left->block);
      scaleAfterwards(builder, dot, *left, 1, product);
    }
    return product;
  }

private:
  std::optional<PackedWeights> packOnce(OpBuilder &builder, Value factor,
                                        const Dequantization &right,
                                        const std::optional<Dequantization> &left) {
    int64_t form = !left ? -1 : left->blockScales ? left->block : 0;
    auto [known, isNew] = packed.try_emplace({factor, form});
    if (isNew) {
      WeightPacker packer(builder, factor, right);
      known->second = left ? packer.asPartnerOf(*left) : packer.prepared();
    }
    return known->second;
  }

  static void scaleAfterwards(OpBuilder &builder, DotOp dot, const Dequantization &parts,
                              unsigned axis, QuantizedProduct &product) {
    product.scale *= parts.scale;
    for (const Ingredient &scales : parts.lineScales) {
      Value line = scales.create(builder, axis, shapeOf(dot.getRhs())[0].constantTerm());
      product.sumScales.push_back(
          BroadcastOp::create(builder, dot.getLoc(), typeOf(line).withShape(shapeOf(dot)), line));
    }
  }

  const Ranges &ranges;
  DenseMap<std::pair<Value, int64_t>, std::optional<PackedWeights>> packed;
};

} // namespace

QuantizedProducts findQuantizedProducts(Block &body, const Ranges &ranges,
                                        const Attentions &attentions) {
  QuantizedProducts found;
  Finder finder(ranges);
  for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
    if (!attentions.interior.contains(dot) && !attentions.byOutput.contains(dot))
      if (std::optional<QuantizedProduct> product = finder.match(dot))
        found[dot] = *product;
  return found;
}

} // namespace warpsmith::graph
