// `--graph-quantize`: weights become codes and scales, and activations are rounded at run time.

#include "dialects/graph/Codes.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/numerics/KeepRules.h"
#include "passes/graph/rewrite/ScalarBuilder.h"
#include "passes/graph/rewrite/TensorBuilder.h"
#include "passes/graph/weights/ConstantColumns.h"
#include "passes/graph/weights/Dequantization.h"
#include "passes/graph/weights/Lookups.h"
#include "passes/graph/weights/quantize/Heads.h"
#include "passes/graph/weights/quantize/MixtureProducts.h"
#include "passes/graph/weights/quantize/Weights.h"
#include "support/Error.h"

#include <set>

#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_QUANTIZE
#include "passes/graph/Passes.h.inc"

namespace {

/// For each remark, the names of the weights or products that it is about.
using Remarks = std::map<std::string, std::set<std::string>>;

struct Tally {
  void add(const std::string &name, Value matrix, const QuantizedWeights &weights) {
    auto bytesOf = [](Value tensor) {
      return getStorageBytes(elementTypeOf(tensor), typeOf(tensor).getNumElements().constantTerm());
    };
    ++count;
    bytesBefore += bytesOf(matrix);
    bytesAfter += bytesOf(weights.codes) + bytesOf(weights.scales);
    if (weights.channelScales)
      bytesAfter += bytesOf(weights.channelScales);
    double error = weights.energy > 0 ? std::sqrt(weights.errorEnergy / weights.energy) : 0;
    errorSum += error;
    if (error >= worstError)
      std::tie(worstError, worstName) = std::tie(error, name);
  }

  int64_t count = 0, bytesBefore = 0, bytesAfter = 0;
  double errorSum = 0, worstError = 0;
  std::string worstName;
};

/// Empty if the right factor is a matrix of weights that can be rounded.
StringRef whyNotQuantized(DotOp dot, const Ranges &ranges) {
  auto isConstant = [](Value factor) { return skipViews(factor).getDefiningOp<ConstantOp>(); };
  Value right = dot.getRhs();
  bool isMatrix = rankOf(dot) == 2;
  if (elementTypeOf(right).isInteger(8))
    return "of 8-bit integers";
  if (!typeOf(right).getComputeType().isF32())
    return "that are not in f16, bf16 or f32";
  if (llvm::is_contained(shapeOf(right), 0))
    return "that are empty";
  if (isMatrix && typeOf(right).getStaticShape() && matchDequantization(right, 0, ranges))
    return "that are quantised already";
  if (isMatrix && ConstantColumns::of(right))
    return "";
  if (isConstant(right))
    return "whose weights are not one matrix of a fixed shape";
  return isConstant(dot.getLhs()) ? "whose weights are the left factor"
                                  : "whose right factor is computed at run time";
}

std::string nodeOf(DotOp dot) {
  auto named = dot.getLoc()->findInstanceOf<NameLoc>();
  return named ? named.getName().str() : "an unnamed one";
}

std::string listSome(const std::set<std::string> &names) {
  constexpr size_t most = 4;
  std::string list =
      llvm::join(names.begin(), std::next(names.begin(), std::min(most, names.size())), ", ");
  return names.size() <= most ? list : fmt::format("{} and {} more", list, names.size() - most);
}

/// Rounds products to one format.
class Quantizer {
public:
  Quantizer(Location loc, const QuantizedFormat &format)
      : builder(loc, loc.getContext()), format(format) {}

  void visit(DotOp dot, Remarks &remarks) {
    Value left = dot.getLhs(), right = dot.getRhs();
    builder.setInsertionPoint(dot);
    builder.setLoc(dot.getLoc());
    if (!weights.contains(right))
      weights[right] = roundWeights(right);
    if (format.quantizesActivations) {
      if (std::string why = whyWide(left); !why.empty())
        remarks["the activations stay wide where " + why].insert(getWeightName(right));
      else if (!activations.contains(left))
        activations[left] = roundActivations(left);
    }
    dot->setOperands({activations.lookup_or(left, left), weights.at(right)});
  }

  Tally tally;

private:
  /// Empty if these activations can be multiplied as codes.
  std::string whyWide(Value left) const {
    // The codes of overlapping windows would hold each pixel once for every tap.
    if (UnfoldOp windows = UnfoldOp::findBehind(left); windows && product(windows.getTaps()) != 1)
      return "a filter has several taps";
    int64_t depth = shapeOf(left).back().constantTerm();
    if (format.block && depth % format.block != 0)
      return fmt::format("K is no multiple of {}", format.block);
    return depth == format.block && bitWidth(format.code) == 4 ? "K is a single block" : "";
  }

  Value spread(Value scales, Value over) { return builder.broadcast(scales, shapeOf(over)); }

  /// `lineScales` may be null.
  Value dequantize(Type wide, Value codes, Value scales, Value lineScales, double matrixScale = 1) {
    SmallVector<Value> inputs{codes, scales};
    if (lineScales)
      inputs.push_back(spread(lineScales, codes));
    return builder.map(wide, inputs, [&](ValueRange x) -> Value {
      Value value = x[0];
      if (value.getType().isInteger())
        value = arith::SIToFPOp::create(builder, builder.getF32Type(), value);
      for (Value scale : x.drop_front())
        value = arith::MulFOp::create(builder, value, scale);
      return matrixScale == 1
                 ? value
                 : arith::MulFOp::create(builder, value, createF32(builder, matrixScale))
                       .getResult();
    });
  }

  Value roundWeights(Value matrix) {
    OpBuilder::InsertionGuard guard(builder);
    auto lookups = format.code == ElementType::I8 ? findLookups(matrix) : SmallVector<GatherOp>();
    if (!lookups.empty())
      builder.setInsertionPointAfterValue(lookups.front().getSource());
    QuantizedWeights rounded = quantizeWeights(builder, matrix, format);
    tally.add(getWeightName(matrix), matrix, rounded);

    Dim depth = shapeOf(matrix)[0], count = shapeOf(matrix)[1];
    Dim blocks = shapeOf(rounded.scales)[1], block = format.block ? format.block : depth;
    Value scales = builder.reshape(rounded.scales, {count, blocks, 1});
    scales = builder.broadcast(scales, {count, blocks, block});
    scales = builder.slice(builder.reshape(scales, {count, blocks * block}), {count, depth});
    Value values = dequantize(elementTypeOf(matrix), rounded.codes, scales, rounded.channelScales,
                              rounded.matrixScale);
    for (GatherOp lookup : lookups)
      lookUpCodes(lookup, rounded.codes, scales);
    return builder.transpose(values);
  }

  /// Makes the gather take codes and scales from tables of its own table's shape.
  void lookUpCodes(GatherOp lookup, Value codes, Value scales) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(lookup);
    auto gatherFrom = [&](Value table) -> Value {
      auto copy = cast<GatherOp>(builder.clone(*lookup));
      copy.getSourceMutable().set(table);
      copy.getResult().setType(typeOf(lookup).withElementType(elementTypeOf(table)));
      return copy;
    };
    Value ownCodes = gatherFrom(codes), ownScales = gatherFrom(scales);
    Value values = dequantize(elementTypeOf(lookup), ownCodes, ownScales, nullptr);
    values.getDefiningOp()->setLoc(lookup.getLoc());
    lookup.replaceAllUsesWith(values);
  }

  /// Scalar code for the scale that takes `peak` to `target`.
  Value scaleFor(Value peak, double target) {
    return arith::MaximumFOp::create(
        builder, arith::DivFOp::create(builder, peak, createF32(builder, target)),
        createF32(builder, getLeastScale(builder.getF32Type())));
  }

  /// An infinity gives NaN, which reaches the product's whole row even if the codes have no NaN.
  Value toPower(Value size, PowerRounding rounding) {
    return roundToPowerOfTwo(builder, size, rounding, /*saturates=*/false);
  }

  Value chooseScale(Value peak, Type type) {
    Value size = scaleFor(peak, format.peak);
    if (isa<Float8E8M0FNUType>(type))
      return toPower(size, PowerRounding::Up);
    if (!format.hasMatrixScale())
      return size;
    // It gets the bits of its type now, and the range of it once the row's scale is known.
    Value power = toPower(size, PowerRounding::Down);
    Value fraction = roundToFloatCode(builder, arith::DivFOp::create(builder, size, power), type);
    return arith::MulFOp::create(builder, fraction, power);
  }

  Value findPeaks(Value sizes) { return builder.reduce(ReduceKind::Max, sizes, rankOf(sizes) - 1); }

  /// Splits the f32 scales of blocks into a power of two for each row, and scales of `type`. The
  /// codes do not depend on the rows' scales, so the kernel before can still make them.
  std::pair<Value, Value> splitByRow(Value scales, Type type) {
    Dims shape(shapeOf(scales));
    // Later kernels read exact copies in fewer bits. If they read the f32 scales, fusion would move
    // all the work that depends on those into another kernel.
    Value byRow =
        builder.reshape(builder.copy(scales, builder.getBF16Type()), ArrayRef(shape).drop_back());
    Value rows = builder.map(builder.getF32Type(), findPeaks(byRow), [&](ValueRange at) {
      return toPower(scaleFor(at[0], getLargestCode(type)), PowerRounding::Up);
    });
    Value blocks = builder.map(type, {byRow, spread(rows, byRow)}, [&](ValueRange at) {
      return roundToFloatCode(builder, arith::DivFOp::create(builder, at[0], at[1]), type);
    });
    rows = builder.copy(rows, builder.getType<Float8E8M0FNUType>());
    return {builder.reshape(rows, {shape[0], 1, 1}), builder.reshape(blocks, shape)};
  }

  /// Each block's scale comes from its own largest value, so no calibration is needed.
  Value roundActivations(Value matrix) {
    Dim rows = shapeOf(matrix)[0], depth = shapeOf(matrix)[1];
    Dim block = format.block ? format.block : depth;
    Type f32 = builder.getF32Type(), code = toType(format.code, builder);
    Type scale = getScaleType(format, builder, f32);

    Value x =
        format.block ? builder.reshape(matrix, {rows, floorDiv(depth, block), block}) : matrix;
    Value sizes =
        builder.map(f32, x, [&](ValueRange at) { return math::AbsFOp::create(builder, at[0]); });
    Value scales = builder.map(format.hasMatrixScale() ? f32 : scale, findPeaks(sizes),
                               [&](ValueRange at) { return chooseScale(at[0], scale); });
    Value codes = builder.map(code, {x, spread(scales, x)}, [&](ValueRange at) {
      Value quotient;
      if (isa<Float8E8M0FNUType>(scale))
        quotient = arith::MulFOp::create(
            builder, at[0], arith::DivFOp::create(builder, createF32(builder, 1), at[1]));
      else
        quotient = arith::DivFOp::create(builder, at[0], at[1]);
      return roundToFloatCode(builder, quotient, code);
    });
    Value rowScales;
    if (format.hasMatrixScale())
      std::tie(rowScales, scales) = splitByRow(scales, scale);
    return builder.reshape(dequantize(elementTypeOf(matrix), codes, spread(scales, x), rowScales),
                           shapeOf(matrix));
  }

  TensorBuilder builder;
  const QuantizedFormat &format;
  DenseMap<Value, Value> weights, activations;
};

void report(const Tally &tally, const QuantizedFormat &format, Location loc) {
  emitRemark(loc) << fmt::format(
      "{} takes {} weight matri{} from {:.2f} MB to {:.2f} MB, with a mean error of {:.1e} and "
      "at most {:.1e}, in '{}'",
      format.name, tally.count, tally.count == 1 ? "x" : "ces", double(tally.bytesBefore) / 1e6,
      double(tally.bytesAfter) / 1e6, tally.errorSum / double(tally.count), tally.worstError,
      tally.worstName);
  if (format.quantizesActivations)
    emitRemark(loc, "activations are rounded too, at run time; `warpsmith check` with the same "
                    "--quantize measures the error of the outputs");
}

struct Quantize : impl::QuantizeBase<Quantize> {
  using Base::Base;

  /// Null if the product stays as it is.
  const QuantizedFormat *chooseFormat(DotOp dot, bool isHead, bool isRouter, const Ranges &ranges,
                                      Remarks &remarks) {
    const QuantizedFormat &usual = parseQuantizedFormat(format);
    std::optional<KeepRule> rule = findKeepRule(*keeps, dot);
    StringRef why = rule && !rule->format ? "that --keep names" : whyNotQuantized(dot, ranges);
    if (why.empty() && isRouter && !rule)
      why = "that choose experts, unless --keep NAME=FORMAT says otherwise";
    if (!why.empty()) {
      remarks["--quantize leaves the products " + why.str()].insert(nodeOf(dot));
      return nullptr;
    }
    if (rule && rule->format)
      return &parseQuantizedFormat(*rule->format);
    if (bitWidth(usual.code) > 4 || (!isHead && findLookups(dot.getRhs()).empty()))
      return &usual;
    remarks["heads and tied embeddings take int8, unless --keep NAME=FORMAT says otherwise"].insert(
        getWeightName(dot.getRhs()));
    return &parseQuantizedFormat("int8-channel");
  }

  void rewrite(Block &body, const Ranges &ranges) override try {
    Location nowhere = UnknownLoc::get(&getContext());
    const QuantizedFormat &usual = parseQuantizedFormat(format);
    DenseSet<Operation *> heads = findHeads(body);
    MixtureProducts mixtures(body);
    llvm::set_subtract(heads, mixtures.experts);
    // The formats are elements of one table, so their order is the same in every run.
    std::map<const QuantizedFormat *, Quantizer> quantizers;
    Remarks remarks;
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
      if (const QuantizedFormat *own = chooseFormat(
              dot, heads.contains(dot), mixtures.routers.contains(dot), ranges, remarks))
        quantizers.try_emplace(own, nowhere, *own).first->second.visit(dot, remarks);
    eraseDeadOps(body);

    if (quantizers.empty()) {
      // The products of a model with loops may all be in another of its functions.
      if (!llvm::hasSingleElement(getOperation()->getBlock()->getOperations()))
        return;
      emitWarning(nowhere) << fmt::format(
          "--quantize {} found no weights to quantise{}", usual.name,
          remarks.empty() ? ": the model has no matrix product in f16, bf16 or f32" : "");
    }
    for (const auto &[own, quantizer] : llvm::reverse(quantizers))
      report(quantizer.tally, *own, nowhere);
    for (const auto &[remark, names] : remarks)
      emitRemark(nowhere) << remark << ": " << listSome(names);
  } catch (const Error &error) {
    emitError(UnknownLoc::get(&getContext()), error.what());
    signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
