// Finds the products whose weights are dequantised codes. The products stay as they are; the plan
// is told what to multiply instead.

#include "passes/graph/fusion/Plan.h"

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

void scaleSums(OpBuilder &builder, DotOp dot, Value line, QuantizedProduct &product) {
  product.sumScales.push_back(
      BroadcastOp::create(builder, dot.getLoc(), typeOf(line).withShape(shapeOf(dot)), line));
}

void scaleAfterwards(OpBuilder &builder, DotOp dot, const Dequantization &parts, unsigned axis,
                     QuantizedProduct &product) {
  product.scale *= parts.scale;
  int64_t depth = shapeOf(dot.getRhs())[0].constantTerm();
  for (const Ingredient &scales : parts.lineScales)
    scaleSums(builder, dot, scales.create(builder, axis, depth), product);
}

/// Each right factor is packed once for each form of left factor.
using PackedFactors = DenseMap<std::pair<Value, int64_t>, std::optional<PackedFactor>>;

std::optional<QuantizedProduct> match(DotOp dot, const Ranges &ranges, PackedFactors &packed) {
  if (rankOf(dot) != 2 || !typeOf(dot.getRhs()).getStaticShape() ||
      !typeOf(dot.getRhs()).getComputeType().isF32())
    return std::nullopt;
  std::optional<Dequantization> right = matchDequantization(dot.getRhs(), 0, ranges);
  if (!right || !isScaleInRange(right->scale))
    return std::nullopt;
  std::optional<Dequantization> left = matchDequantization(dot.getLhs(), 1, ranges);
  // Rows of activations are copied in whole bytes.
  bool hasOddRows =
      right->codes.getElementType().isFloat(4) && shapeOf(dot.getRhs())[0].constantTerm() % 2 != 0;
  if (left &&
      (hasOddRows || !arePair(*left, *right) || !isScaleInRange(left->scale * right->scale)))
    left.reset();

  OpBuilder builder(dot);
  int64_t form = !left ? -1 : left->blockScales ? left->block : 0;
  auto [known, isNew] = packed.try_emplace({dot.getRhs(), form});
  std::optional<PackedFactor> &factor = known->second;
  if (isNew)
    factor = packCodes(builder, dot.getRhs(), *right, left);
  if (!factor)
    return std::nullopt;
  QuantizedProduct product{.left = dot.getLhs(), .right = factor->weights};
  if (factor->columnScales)
    scaleSums(builder, dot, factor->columnScales, product);
  scaleAfterwards(builder, dot, *right, 0, product);
  if (left) {
    product.left = left->codes.create(builder, 1);
    if (left->blockScales)
      product.leftScales = left->blockScales->create(builder, 1, left->block);
    scaleAfterwards(builder, dot, *left, 1, product);
  }
  return product;
}

} // namespace

QuantizedProducts findQuantizedProducts(Block &body, const Ranges &ranges,
                                        const Attentions &attentions) {
  QuantizedProducts found;
  PackedFactors packed;
  for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
    if (!attentions.interior.contains(dot) && !attentions.byOutput.contains(dot))
      if (std::optional<QuantizedProduct> product = match(dot, ranges, packed))
        found[dot] = *product;
  return found;
}

} // namespace warpsmith::graph
