// `--graph-absorb-latents`. DeepSeek's attention caches a narrow latent tensor L. A product expands
// it to V = L Wv and to a part of K = [L Wk, R], where all heads share the rotated keys R. Taken
// literally, each step expands the whole cache. But
//
//   Q K^T = (Q1 Wk^T) L^T + Q2 R^T    and    P V = (P L) Wv,
//
// so the heads can attend to L itself. The second term is a product of its own, and enters as a
// bias.

#include "dialects/graph/Model.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_ABSORBLATENTS
#include "passes/graph/Passes.h.inc"

namespace {

/// The axes of the factors. Those of K are in this order once it is transposed back.
enum FactorAxis : uint8_t { Batch, Head, Row, Column, Rank };

/// A factor that is `size` columns of a product for each head, from column `first` of its share.
struct Expansion {
  DotOp product;
  int64_t first, size;
};

struct Latent {
  DotOp first, second;
  Expansion keys, values;
  /// R, in any shape.
  Value rotated;
  /// What K is multiplied by on its way to the first product.
  double scale;
};

std::optional<Expansion> matchExpansion(const TensorElement &element, ArrayRef<Dim> shape,
                                        const Ranges &symbols) {
  Ranges ranges = symbols.withDomain(shape);
  auto [tensor, index] = skipViews(element, ranges);
  auto product = tensor.getDefiningOp<DotOp>();
  if (!product || rankOf(product) != 2 ||
      elementTypeOf(product.getLhs()) != elementTypeOf(product) ||
      !shapeOf(product.getLhs())[1].isConstant() ||
      shapeOf(product)[0] != shape[Batch] * shape[Row])
    return std::nullopt;
  Dims at = coordinatesOf(shape);
  std::optional<Dim> share = shapeOf(product)[1].divideExactly(shape[Head]);
  if (!share || !share->isConstant() || index[0] != at[Batch] * shape[Row] + at[Row])
    return std::nullopt;
  std::optional<int64_t> first = (index[1] - *share * at[Head] - at[Column]).getConstant();
  int64_t size = shape[Column].constantTerm();
  if (!first || *first < 0 || *first + size > share->constantTerm())
    return std::nullopt;
  return Expansion{product, *first, size};
}

/// Finds the two parts of K.
bool matchKeys(Latent &latent, const Ranges &symbols) {
  Dims shape(shapeOf(latent.first.getRhs())), at;
  std::swap(shape[Row], shape[Column]);
  at = coordinatesOf(shape);
  Ranges ranges = symbols.withDomain(shape);
  TensorElement key =
      skipViews({latent.first.getRhs(), {at[Batch], at[Head], at[Column], at[Row]}}, ranges);
  if (auto map = key.tensor.getDefiningOp<MapOp>(); map && map.getNumOperands() == 1) {
    latent.scale = getModerateScale(map.getYielded().getDefiningOp()).value_or(0);
    key = skipViews({map.getOperand(0), key.index}, ranges);
  }
  auto joined = key.tensor.getDefiningOp<ConcatOp>();
  if (!joined || joined.getNumOperands() != 2 || key.index[joined.getAxis()] != at[Column] ||
      shapeOf(joined)[joined.getAxis()] != shape[Column] || latent.scale <= 0)
    return false;

  shape[Column] = shapeOf(joined.getOperand(0))[joined.getAxis()];
  std::optional<Expansion> keys = matchExpansion({joined.getOperand(0), key.index}, shape, symbols);
  shape[Column] = shapeOf(joined.getOperand(1))[joined.getAxis()];
  auto [rotated, index] = skipViews({joined.getOperand(1), key.index}, symbols.withDomain(shape));
  shape[Head] = 1;
  if (!keys || keys->product != latent.values.product ||
      elementTypeOf(rotated) != elementTypeOf(keys->product) ||
      product(shapeOf(rotated)) != product(shape) ||
      linearize(index, shapeOf(rotated)) != rowMajor(shape))
    return false;
  latent.keys = *keys;
  latent.rotated = rotated;
  return true;
}

std::optional<Latent> matchLatent(DotOp first, DotOp second, const Ranges &ranges) {
  Value v = second.getRhs();
  if (rankOf(v) != Rank || shapeOf(first) != shapeOf(second.getLhs()) ||
      !shapeOf(v)[Head].isConstant())
    return std::nullopt;
  std::optional<Expansion> values =
      matchExpansion({v, coordinatesOf(shapeOf(v))}, shapeOf(v), ranges);
  if (!values || elementTypeOf(values->product) != elementTypeOf(v))
    return std::nullopt;
  Latent latent{.first = first, .second = second, .values = *values, .scale = 1};
  return matchKeys(latent, ranges) ? std::optional(latent) : std::nullopt;
}

/// Whether it takes fewer operations for each key and head, with as many queries as there can be.
bool pays(Latent latent, const Ranges &ranges) {
  // The bias is stored, with an element for each score.
  constexpr int64_t mostQueries = 256;
  int64_t queries = ranges.bounds(shapeOf(latent.second)[Row]).hi;
  int64_t width = shapeOf(latent.keys.product.getLhs())[1].constantTerm();
  int64_t expanded = latent.keys.size + latent.values.size;
  return queries <= mostQueries && 2 * width * queries < expanded * (width + queries) &&
         shapeOf(latent.second)[Row] != shapeOf(latent.first).back();
}

class Absorber {
public:
  explicit Absorber(Latent latent)
      : latent(latent), builder(latent.first->getLoc(), latent.first), shape(shapeOf(latent.first)),
        narrow(elementTypeOf(latent.first.getLhs())) {}

  void run() {
    Value cached = latent.keys.product.getLhs();
    Dim width = shapeOf(cached)[1], keys = shape[Column];
    Value shared = builder.broadcast(builder.reshape(cached, {shape[Batch], 1, keys, width}),
                                     {shape[Batch], shape[Head], keys, width});
    Value queries =
        timesWeights(builder.sliceAxis(latent.first.getLhs(), Column, 0, latent.keys.size),
                     builder.transpose(weightsOf(latent.keys)));
    Value products = multiply(queries, builder.transpose(shared), builder.getF32Type());
    Value scores =
        builder.map(latent.first.getType(), {products, scoreRotated()}, [&](ValueRange x) {
          Value sum = arith::AddFOp::create(builder, x[0], x[1]);
          return arith::MulFOp::create(builder, sum, createF32(builder, latent.scale));
        });
    latent.first.replaceAllUsesWith(scores);

    builder.setInsertionPoint(latent.second);
    builder.setLoc(latent.second.getLoc());
    Value mixed = multiply(latent.second.getLhs(), shared, narrow);
    Value output = timesWeights(mixed, weightsOf(latent.values));
    Type wanted = elementTypeOf(latent.second);
    latent.second.replaceAllUsesWith(wanted == narrow ? output : builder.copy(output, wanted));
  }

private:
  Value multiply(Value left, Value right, Type element) {
    Dims result(shapeOf(left));
    result.back() = shapeOf(right).back();
    return DotOp::create(builder, TensorType::get(result, element), left, right);
  }

  /// `[heads, latent, size]`
  Value weightsOf(Expansion part) {
    Value all = part.product.getRhs();
    Dims byHead{shapeOf(all)[0], shape[Head], floorDiv(shapeOf(all)[1], shape[Head])};
    return builder.moveAxis(
        builder.sliceAxis(builder.reshape(all, byHead), 2, part.first, part.size), 1, 0);
  }

  /// Each head's rows of the whole batch, times that head's matrix.
  Value timesWeights(Value x, Value weights) {
    Value rows = builder.reshapeAxes(builder.moveAxis(x, Head, 0), 1, 2, shape[Batch] * shape[Row]);
    Value result = multiply(rows, weights, narrow);
    return builder.moveAxis(builder.reshapeAxes(result, 1, 1, {shape[Batch], shape[Row]}), 0, Head);
  }

  Value scoreRotated() {
    Value q = latent.first.getLhs();
    Dim size = shapeOf(q)[Column] - latent.keys.size;
    Value rows = builder.reshapeAxes(builder.sliceAxis(q, Column, latent.keys.size, size), Head, 2,
                                     shape[Head] * shape[Row]);
    Value keys = builder.reshape(latent.rotated, {shape[Batch], shape[Column], size});
    return builder.reshape(multiply(rows, builder.transpose(keys), builder.getF32Type()), shape);
  }

  Latent latent;
  TensorBuilder builder;
  /// That of the scores.
  Dims shape;
  Type narrow;
};

struct AbsorbLatents : impl::AbsorbLatentsBase<AbsorbLatents> {
  void rewrite(Block &body, const Ranges &ranges) override {
    Attentions attentions = findAttentions(body);
    for (DotOp second : llvm::to_vector(body.getOps<DotOp>()))
      if (auto found = attentions.byOutput.find(second); found != attentions.byOutput.end())
        if (std::optional<Latent> latent = matchLatent(found->second.product, second, ranges);
            latent && pays(*latent, ranges))
          Absorber(*latent).run();
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
