// `--graph-sample-tokens`. Nothing is sorted. The largest of the logits plus Gumbel noise is a draw
// from their softmax, and each filter is a threshold, which is found one bit at a time. Those steps
// are reductions along one row, so that many share a kernel.

#include "dialects/graph/Decisions.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/serving/Tables.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SAMPLETOKENS
#include "passes/graph/Passes.h.inc"

namespace {

using enum arith::CmpFPredicate;

/// Each method adds an input to those of the one before it.
constexpr StringLiteral methods[] = {"greedy", "temperature", "top-k", "top-p"};
enum Method : uint8_t { Greedy, Temperature, TopK, TopP };
constexpr StringLiteral logitsName = "logits", tokensName = "tokens", seedsName = "seeds",
                        temperatureName = "temperature", topKName = "top_k", topPName = "top_p";

class Sampler {
public:
  Sampler(func::FuncOp model, Value given)
      : model(model), shape(shapeOf(given)), perRow(shape),
        builder(NameLoc::get(StringAttr::get(model.getContext(), "sample")),
                model.front().getTerminator()),
        f32(builder.getF32Type()), i32(builder.getI32Type()), i64(builder.getI64Type()) {
    perRow.back() = 1;
    Type stored = elementTypeOf(given);
    constexpr int signAndExponent = 9;
    significantBits = signAndExponent + cast<FloatType>(stored).getFPMantissaWidth() - 1;
    logits = builder.map(f32, given, [&](ValueRange x) -> Value {
      Value logit = x[0];
      // Every step must see the same value, whether it is stored or not.
      if (stored != f32) {
        auto rounded = arith::TruncFOp::create(builder, stored, logit);
        rounded->setAttr(decidesAttr, builder.getUnitAttr());
        logit = arith::ExtFOp::create(builder, f32, rounded.getResult());
      }
      return CheckOp::create(builder, logit, make<arith::CmpFOp>(ORD, logit, logit),
                             "the logits hold ", ", so no token can be drawn");
    });
  }

  Value run(Method method) {
    if (method == Greedy)
      return findLargest(logits, /*isDraw=*/false);
    Value seeds = addParameter(seedsName, i64);
    temperature = addReal(temperatureName, std::numeric_limits<float>::max());
    Value least = builder.map(TensorType::get(perRow, i32), {},
                              [&](auto) { return integer(INT32_MIN, i32); });
    if (method >= TopK)
      least = keepTopK(least);
    if (method >= TopP)
      least = keepTopP(least);
    Value scores =
        builder.map(f32, {logits, alongRows(temperature), drawNoise(seeds), alongRows(least)},
                    [&](ValueRange x) {
                      Value noisy = make<math::FmaOp>(x[1], x[2], x[0]);
                      return make<arith::SelectOp>(reaches(x[0], x[3]), noisy, real(-INFINITY));
                    });
    return findLargest(scores, /*isDraw=*/true);
  }

private:
  template <typename Op>
  Value make(auto... operands) {
    return Op::create(builder, operands...);
  }
  Value real(double value) { return createF32(builder, value); }
  Value integer(int64_t value, Type type) { return make<arith::ConstantIntOp>(type, value); }
  Value alongRows(Value column) { return builder.broadcast(column, shape); }
  Value reduceRows(ReduceKind kind, Value x) { return builder.reduce(kind, x, rankOf(x) - 1); }

  /// An input with a number for each batch entry, as one for each row.
  Value addParameter(StringRef name, Type element) {
    return builder.spread(addInput(model, name, TensorType::get(shape.front(), element)), perRow,
                          0);
  }

  Value addReal(StringRef name, double most) {
    return builder.map(f32, addParameter(name, f32), [&](ValueRange x) {
      Value isAbove = make<arith::CmpFOp>(OGE, x[0], real(0));
      Value isInside = make<arith::AndIOp>(isAbove, make<arith::CmpFOp>(OLE, x[0], real(most)));
      return make<CheckOp>(x[0], isInside, StringRef(("input '" + name + "' holds ").str()),
                           StringRef(most == 1 ? ", which is not from 0 to 1"
                                               : ", which is negative or not finite"));
    });
  }

  /// An i32 that is ordered as the floats are. Both zeros have one rank.
  Value rank(Value x) {
    Value bits = make<arith::BitcastOp>(i32, x);
    Value size = make<arith::AndIOp>(bits, integer(INT32_MAX, i32));
    Value isNegative = make<arith::CmpIOp>(arith::CmpIPredicate::slt, bits, integer(0, i32));
    return make<arith::SelectOp>(isNegative, make<arith::SubIOp>(integer(0, i32), size), size);
  }

  Value reaches(Value logit, Value least) {
    return make<arith::CmpIOp>(arith::CmpIPredicate::sge, rank(logit), least);
  }

  /// The sum of the weights of the logits whose rank is at least `least`.
  Value sumFrom(Value least, Value weights) {
    Value terms = builder.map(f32, {logits, alongRows(least), weights}, [&](ValueRange x) {
      return make<arith::SelectOp>(reaches(x[0], x[1]), x[2], real(0));
    });
    return reduceRows(ReduceKind::Sum, terms);
  }

  /// The highest rank from which on the weights add up to `goal`, or else the lowest of all.
  Value findThreshold(Value weights, Value goal) {
    Value found = builder.map(TensorType::get(perRow, i32), {},
                              [&](auto) { return integer(INT32_MIN, i32); });
    for (int bit = 31; bit >= 32 - significantBits; --bit) {
      Value tried = builder.map(i32, found, [&](ValueRange x) {
        return make<arith::XOrIOp>(x[0], integer(int32_t(1U << bit), i32));
      });
      found = builder.map(i32, {sumFrom(tried, weights), goal, tried, found}, [&](ValueRange x) {
        return make<arith::SelectOp>(make<arith::CmpFOp>(OGE, x[0], x[1]), x[2], x[3]);
      });
    }
    return found;
  }

  Value keepTopK(Value least) {
    // A goal that no sum reaches keeps all tokens.
    Value goal = builder.map(f32, addParameter(topKName, i32), [&](ValueRange x) {
      Value isNatural = make<arith::CmpIOp>(arith::CmpIPredicate::sge, x[0], integer(0, i32));
      Value k = make<CheckOp>(x[0], isNatural, StringRef("input 'top_k' holds "),
                              StringRef(", which is negative"));
      Value isOff = make<arith::CmpIOp>(arith::CmpIPredicate::eq, k, integer(0, i32));
      return make<arith::SelectOp>(isOff, real(INFINITY), make<arith::SIToFPOp>(f32, k));
    });
    Value ones = builder.map(TensorType::get(shape, f32), {}, [&](auto) { return real(1); });
    return builder.integers<arith::MaxSIOp>(least, findThreshold(ones, goal));
  }

  Value keepTopP(Value least) {
    Value top = alongRows(reduceRows(ReduceKind::Max, logits));
    Value weights = builder.map(f32, {logits, top, alongRows(temperature)}, [&](ValueRange x) {
      Value inverse = make<arith::DivFOp>(real(1), x[2]);
      return make<math::ExpOp>(make<arith::MulFOp>(make<arith::SubFOp>(x[0], x[1]), inverse));
    });
    // The best token has a weight of 1, and always stays.
    Value goal =
        builder.map(f32, {addReal(topPName, 1), sumFrom(least, weights)}, [&](ValueRange x) {
          Value share = make<arith::MaximumFOp>(make<arith::MulFOp>(x[0], x[1]), real(0.5));
          return make<arith::SelectOp>(make<arith::CmpFOp>(OLT, x[0], real(1)), share,
                                       real(INFINITY));
        });
    return builder.integers<arith::MaxSIOp>(least, findThreshold(weights, goal));
  }

  /// The finaliser of MurmurHash3.
  Value mix(Value word) {
    auto fold = [&](Value x) {
      return make<arith::XOrIOp>(x, make<arith::ShRUIOp>(x, integer(33, i64)));
    };
    for (uint64_t factor : {0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53})
      word = make<arith::MulIOp>(fold(word), integer(int64_t(factor), i64));
    return fold(word);
  }

  /// A hash of the seed and of the place within the batch entry. The large values that decide a
  /// draw come from fractions near 0, where floats are dense.
  Value drawNoise(Value seeds) {
    ArrayRef<Dim> entry = ArrayRef(shape).drop_front();
    Value places = alongRows(builder.reshape(builder.iota(product(entry)), entry));
    Value keys = builder.map(i64, seeds, [&](ValueRange x) {
      return mix(make<arith::AddIOp>(x[0], integer(int64_t(0x9e3779b97f4a7c15), i64)));
    });
    return builder.map(f32, {alongRows(keys), places}, [&](ValueRange x) {
      Value bits = make<arith::ShRUIOp>(mix(make<arith::AddIOp>(x[0], x[1])), integer(1, i64));
      Value fraction =
          make<math::FmaOp>(make<arith::SIToFPOp>(f32, bits), real(0x1p-63), real(0x1p-64));
      fraction = make<arith::MinimumFOp>(fraction, real(1 - 0x1p-24));
      Value wait = make<arith::NegFOp>(make<math::Log1pOp>(make<arith::NegFOp>(fraction)));
      return make<arith::NegFOp>(make<math::LogOp>(wait));
    });
  }

  /// One reduction finds the first of the largest: the rank and the place share a word.
  Value findLargest(Value scores, bool isDraw) {
    Value places = builder.spread(builder.iota(shape.back()), shape, shape.size() - 1);
    Value words = builder.map(i64, {scores, places}, [&](ValueRange x) {
      Value high = make<arith::ShLIOp>(make<arith::ExtSIOp>(i64, rank(x[0])), integer(32, i64));
      return make<arith::OrIOp>(high, make<arith::XOrIOp>(x[1], integer(UINT32_MAX, i64)));
    });
    Value tokens = builder.map(i64, reduceRows(ReduceKind::Max, words), [&](ValueRange x) -> Value {
      Value low = make<arith::AndIOp>(x[0], integer(UINT32_MAX, i64));
      Value token = make<arith::XOrIOp>(low, integer(UINT32_MAX, i64));
      if (!isDraw)
        return token;
      Value best = make<arith::TruncIOp>(i32, make<arith::ShRSIOp>(x[0], integer(32, i64)));
      Value hasWeight = make<arith::CmpIOp>(arith::CmpIPredicate::sgt, best, rank(real(-INFINITY)));
      return make<CheckOp>(token, hasWeight, StringRef("the logits of token "),
                           StringRef(" and of all others are -inf, so no token can be drawn"));
    });
    return builder.reshape(tokens, ArrayRef(shape).drop_back());
  }

  func::FuncOp model;
  Dims shape, perRow;
  TableBuilder builder;
  Type f32, i32, i64;
  /// How many of a rank's bits can differ between logits.
  int significantBits;
  Value logits, temperature;
};

LogicalResult sampleTokens(func::FuncOp model, StringRef methodName, const Ranges &ranges) {
  auto refuse = [&] { return emitError(model.getLoc(), "no token can be sampled: "); };
  const StringLiteral *method = llvm::find(methods, methodName);
  if (method == std::end(methods))
    return refuse() << "there is no method '" << methodName << "'";
  for (StringRef name : {seedsName, temperatureName, topKName, topPName})
    if (findInput(model, name))
      return refuse() << "an input is already called '" << name << "'";
  auto names = llvm::map_to_vector(llvm::seq(model.getNumResults()),
                                   [&](unsigned number) { return getOutputName(model, number); });
  unsigned number = llvm::find(names, logitsName) - names.begin();
  if (number == names.size())
    return refuse() << "the model has no output '" << logitsName << "'";
  if (llvm::is_contained(names, tokensName))
    return refuse() << "an output is already called '" << tokensName << "'";

  // Counts are exact in f32 up to here.
  constexpr int64_t mostTokens = 1 << 24;
  OpOperand &output = model.front().getTerminator()->getOpOperand(number);
  TensorType type = typeOf(output.get());
  Interval sizes = type.getRank() < 2 ? Interval() : ranges.bounds(type.getShape().back());
  if (!isa<Float16Type, BFloat16Type, Float32Type>(type.getElementType()) || sizes.lo < 1 ||
      sizes.hi > mostTokens)
    return refuse() << "output '" << logitsName << "' must be a batch of rows of f16, bf16 or f32, "
                    << "each with 1 to " << mostTokens << " elements";
  output.set(Sampler(model, output.get()).run(Method(method - methods)));
  model.setResultAttr(number, nameAttr, StringAttr::get(model.getContext(), tokensName));
  updateType(model);
  return success();
}

struct SampleTokens : impl::SampleTokensBase<SampleTokens> {
  using Base::Base;

  void rewrite(Block &, const Ranges &ranges) override {
    if (!getOperation().isPrivate() && failed(sampleTokens(getOperation(), method, ranges)))
      signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
