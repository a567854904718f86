// `--graph-multiply-integers`. Tensor cores multiply codes `a` and `b`, and a map does the rest:
//
//   sum (a - za)*(b - zb)  =  sum a*b  -  zb * sum a  -  za * sum (b - zb)
//
// A convolution's padding stands for `za`, and so adds nothing on the left. Its windows read zeros
// there, which add nothing to the first two sums on the right, and the third leaves those taps out.

#include "dialects/graph/Model.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/integers/Borders.h"
#include "passes/graph/integers/IntegerFactor.h"
#include "passes/graph/simplify/Rewrites.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MULTIPLYINTEGERS
#include "passes/graph/Passes.h.inc"

namespace {

/// Products that share a factor share its codes and their sums.
struct KnownFactors {
  DenseMap<Value, LeftCodes> left;
  /// By the factor and its taps.
  DenseMap<std::pair<Value, int64_t>, std::optional<RightCodes>> packed;
};

bool canMultiply(DotOp dot, UnfoldOp windows, const Ranges &ranges) {
  if (llvm::is_contained(shapeOf(dot.getLhs()), 0) || llvm::is_contained(shapeOf(dot), 0) ||
      elementTypeOf(dot.getLhs()).isInteger(8))
    return false;
  if (windows && (shapeOf(windows).back() != shapeOf(windows.getInput()).back() ||
                  llvm::any_of(windows.getBefore(), std::mem_fn(&Dim::hasCoordinates))))
    return false;
  if (elementTypeOf(dot).isInteger())
    return true;
  // Sums of floats must not wrap, and depthwise filters have a kernel of their own.
  constexpr int64_t deepest = INT32_MAX / (255 * 255);
  return dot.getType().getComputeType().isF32() && !(windows && shapeOf(windows).back() == 1) &&
         ranges.bounds(shapeOf(dot.getLhs()).back()).hi <= deepest;
}

/// Whether all that follows the op, after views and a scale or two, is codes again.
bool givesCodes(Operation *op, int maps = 3) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    if (isView(user))
      return givesCodes(user, maps);
    return isa<MapOp>(user) && (elementTypeOf(user->getResult(0)).isInteger(8) ||
                                (maps > 1 && givesCodes(user, maps - 1)));
  });
}

class IntegerProduct {
public:
  IntegerProduct(DotOp dot, UnfoldOp windows, Dequantization a, Dequantization b,
                 const Ranges &ranges)
      : dot(dot), builder(dot.getLoc(), dot), a(std::move(a)), b(std::move(b)),
        borders(isShifted(this->a) ? windows : nullptr, ranges), rows(rankOf(dot) - 2),
        columns(rows + 1) {}

  /// What replaces the product, or null.
  Value create(KnownFactors &known, const Ranges &ranges, bool mayHalve) {
    // The table of sums by kind of window is computed now, so its work is limited.
    constexpr double mostTerms = 1 << 23;
    Dim filters = product(shapeOf(dot).take_front(rows)) * shapeOf(dot).back();
    int64_t taps = borders.countTaps();
    double perFilter = double(borders.countKinds()) * double(taps);
    if (!isScaleInRange(a.scale * b.scale) ||
        (perFilter > 1 && perFilter * std::max<double>(ranges.bounds(filters).hi, 64) > mostTerms))
      return nullptr;

    auto [packed, isNew] = known.packed.try_emplace({dot.getRhs(), taps});
    if (isNew)
      packed->second = RightCodes::pack(builder, b, taps);
    // Summing and transposing activations would cost floats more launches than they gain.
    if (!packed->second && !elementTypeOf(dot).isInteger())
      return mayHalve ? multiplyAsHalves() : nullptr;
    RightCodes right = packed->second ? *packed->second : RightCodes::create(builder, b, taps);
    LeftCodes &left = known.left[dot.getLhs()];
    if (!left.codes)
      left = LeftCodes::create(builder, dot.getLhs(), a);
    return multiply(left, right);
  }

private:
  Value multiply(const LeftCodes &left, const RightCodes &right) {
    ArrayRef<Dim> shape = shapeOf(dot);
    // Pairs of a zero point and the sums that it multiplies.
    SmallVector<Value> corrections;
    if (right.keepsZero)
      corrections.append(
          {spreadZero(builder, b, rows, shape), builder.broadcast(left.rowSums, shape)});
    if (isShifted(a))
      corrections.append({spreadZero(builder, a, columns, shape), sumColumns(right.tapSums)});
    SmallVector<Value> scales = spreadScales();

    // The product comes after all other sums, so that the map joins its kernel.
    SmallVector<Value> inputs{DotOp::create(
        builder, dot.getType().withElementType(builder.getI32Type()), left.codes, right.codes)};
    inputs.append(corrections);
    inputs.append(scales);
    if (inputs.size() == 1 && inputs.front().getType() == dot.getType())
      return inputs.front();
    return builder.map(dot.getType(), inputs, [&](ValueRange x) {
      Value sum = x.front();
      for (size_t pair = 1; pair < corrections.size(); pair += 2)
        sum = arith::SubIOp::create(builder, sum,
                                    arith::MulIOp::create(builder, x[pair], x[pair + 1]));
      return elementTypeOf(dot).isInteger() ? sum : dequantize(sum, x.take_back(scales.size()));
    });
  }

  /// An f16 holds a code less its zero point exactly.
  Value multiplyAsHalves() {
    Type f32 = builder.getF32Type();
    auto centre = [&](const Dequantization &parts, unsigned axis) {
      Value codes = parts.codes.create(builder, 0);
      Value zero = spreadZero(builder, parts, axis, shapeOf(codes));
      return builder.map(builder.getF16Type(), {codes, zero}, [&](ValueRange x) {
        Value code = arith::SIToFPOp::create(builder, f32, x[0]);
        return arith::SubFOp::create(builder, code, arith::SIToFPOp::create(builder, f32, x[1]));
      });
    };
    Value left = centre(a, columns), right = centre(b, rows);
    SmallVector<Value> inputs = spreadScales();
    inputs.push_back(DotOp::create(builder, dot.getType().withElementType(f32), left, right));
    return builder.map(dot.getType(), inputs,
                       [&](ValueRange x) { return dequantize(x.back(), x.drop_back()); });
  }

  SmallVector<Value> spreadScales() {
    SmallVector<Value> scales;
    for (const Ingredient &scale : a.lineScales)
      scales.push_back(spreadParameter(builder, scale, columns, shapeOf(dot)));
    for (const Ingredient &scale : b.lineScales)
      scales.push_back(spreadParameter(builder, scale, rows, shapeOf(dot)));
    return scales;
  }

  Value dequantize(Value sum, ValueRange scales) {
    Value scale = createF32(builder, a.scale * b.scale);
    for (Value each : scales)
      scale = builder.createOrFold<arith::MulFOp>(each, scale);
    if (sum.getType().isInteger())
      sum = arith::SIToFPOp::create(builder, builder.getF32Type(), sum);
    return builder.createOrFold<arith::MulFOp>(sum, scale);
  }

  /// For each element of the product, the sum over the taps that lie inside the image.
  Value sumColumns(Value tapSums) {
    ArrayRef<Dim> shape = shapeOf(dot);
    if (borders.countKinds() == 1)
      return builder.broadcast(tapSums, shape);

    Dims tableShape(shape);
    tableShape[rows] = borders.countKinds();
    Value table = sumByKind(tapSums, tableShape);
    Dims column(shape);
    column.back() = 1;
    auto subscripts = llvm::map_to_vector(llvm::seq(rankOf(dot)),
                                          [](int64_t axis) { return Subscript{.axis = axis}; });
    subscripts[rows] = {
        builder.broadcast(builder.reshape(borders.createKinds(builder), column), shape)};
    return GatherOp::create(builder, shape, table, subscripts);
  }

  Value sumByKind(Value tapSums, ArrayRef<Dim> tableShape) {
    Dims terms(tableShape);
    terms.insert(terms.begin() + columns, borders.countTaps());
    Value masks = builder.reshapeAxes(borders.createMasks(builder), 2, 0, Dim(1));
    Value products =
        builder.multiply(builder.getI32Type(), builder.broadcast(masks, terms),
                         builder.broadcast(builder.reshapeAxes(tapSums, rows, 0, Dim(1)), terms));
    Value table = builder.reshape(builder.reduce(ReduceKind::Sum, products, columns), tableShape);
    return tapSums.getDefiningOp<ConstantOp>() ? foldSubgraph(builder, table.getDefiningOp())
                                               : table;
  }

  DotOp dot;
  ViewBuilder builder;
  Dequantization a, b;
  Borders borders;
  /// The last two axes. K is the rows of the right factor, and the columns of the left.
  unsigned rows, columns;
};

struct MultiplyIntegers : impl::MultiplyIntegersBase<MultiplyIntegers> {
  void rewrite(Block &body, const Ranges &ranges) override {
    KnownFactors known;
    std::optional<Attentions> attentions;
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>())) {
      UnfoldOp windows = UnfoldOp::findBehind(dot.getLhs());
      if (!canMultiply(dot, windows, ranges))
        continue;
      std::optional<Dequantization> b = matchIntegerCodes(dot.getRhs(), rankOf(dot) - 2, ranges);
      std::optional<Dequantization> a =
          windows ? matchIntegerCodes(windows.getInput(), std::nullopt, ranges)
                  : matchIntegerCodes(dot.getLhs(), rankOf(dot) - 1, ranges);
      if (!a || !b)
        continue;
      if (!attentions)
        attentions = findAttentions(body);
      // An attention takes factors of one type, and so do projections that share a kernel.
      bool mayHalve = !windows && givesCodes(dot) && !attentions->interior.contains(dot);
      if (Value result =
              IntegerProduct(dot, windows, *a, *b, ranges).create(known, ranges, mayHalve))
        dot.replaceAllUsesWith(result);
    }
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
