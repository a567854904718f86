#include "test/unit/passes/RandomModel.h"

#include "dialects/graph/Model.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <numeric>
#include <random>

using namespace mlir;

namespace warpsmith::graph {
namespace {

class Generator {
public:
  Generator(func::FuncOp model, unsigned seed, bool isStatic)
      : model(model), builder(model.getLoc(), model.getContext()), random(seed),
        extents{1, 2, 3, 4, 8, 16} {
    builder.setInsertionPointToEnd(model.addEntryBlock());
    if (isStatic)
      return;
    extents.append({Dim::symbol("a"), Dim::symbol("b"), Dim::symbol("a")});
    input({Dim::symbol("a"), Dim::symbol("b")});
  }

  void run() {
    using Step = Value (Generator::*)(Value);
    static constexpr Step steps[] = {
        &Generator::unary,   &Generator::binary,    &Generator::binary, &Generator::reshape,
        &Generator::reshape, &Generator::transpose, &Generator::slice,  &Generator::concat,
        &Generator::repeat,  &Generator::reduce,    &Generator::centre, &Generator::scan,
        &Generator::dot,     &Generator::dot,       &Generator::gated,  &Generator::gather,
        &Generator::scatter, &Generator::mask,      &Generator::scale,  &Generator::attend,
        &Generator::siblings};
    pool.push_back(input({pickExtent(), pickExtent(), pickExtent()}));
    for (size_t count = 3 + below(12); count > 0; --count)
      if (Value next = (this->*steps[below(std::size(steps))])(pickTensor()); isSmall(next))
        pool.push_back(next);

    SmallVector<Value> outputs{pool.back()};
    while (below(2))
      outputs.push_back(pickTensor());
    func::ReturnOp::create(builder, outputs);
    model.setType(
        builder.getFunctionType(model.front().getArgumentTypes(), TypeRange(ValueRange(outputs))));
  }

private:
  size_t below(size_t limit) { return random() % limit; }
  Dim pickExtent() { return below(60) ? extents[below(extents.size())] : 0; }
  Value pickTensor() { return below(3) ? pool.back() : pool[below(pool.size())]; }
  int64_t pickAxis(Value x) { return static_cast<int64_t>(below(rankOf(x))); }

  static bool isSmall(Value x) {
    return rankOf(x) >= 1 && rankOf(x) <= 5 &&
           evaluateShape(product(shapeOf(x)), {{"a", 4}, {"b", 4}})[0] <= 1500;
  }

  TensorType floats(ArrayRef<Dim> shape) { return TensorType::get(shape, builder.getF32Type()); }

  Value input(ArrayRef<Dim> shape, Type element = nullptr) {
    TensorType type = floats(shape).withElementType(element ? element : builder.getF32Type());
    if (type.getStaticShape() && below(2))
      return createRandomArray(type, {}, random()).toConstant(builder, builder.getLoc());
    return model.front().addArgument(type, builder.getLoc());
  }

  static Dims with(ArrayRef<Dim> shape, int64_t axis, const Dim &extent) {
    Dims changed(shape);
    changed[axis] = extent;
    return changed;
  }

  Value broadcast(Value x, ArrayRef<Dim> shape) {
    return BroadcastOp::create(builder, typeOf(x).withShape(shape), x);
  }

  /// An earlier tensor of this shape, or a new one, which may be a broadcast.
  Value partner(ArrayRef<Dim> shape, Type element = nullptr) {
    auto alike = llvm::filter_to_vector(pool, [&](Value x) { return shapeOf(x) == shape; });
    if (!element && !alike.empty() && below(4))
      return alike[below(alike.size())];
    auto small = llvm::map_to_vector(shape, [&](const Dim &e) { return below(3) ? e : 1; });
    return broadcast(input(small, element), shape);
  }

  template <typename Op>
  Value map(ValueRange inputs) {
    return MapOp::create(builder, typeOf(inputs[0]), inputs,
                         [](OpBuilder &inner, Location loc, ValueRange x) {
                           return Op::create(inner, loc, x[0].getType(), x);
                         });
  }

  Value unary(Value x) { return below(2) ? map<math::TanhOp>(x) : map<arith::NegFOp>(x); }

  Value binary(Value x) {
    Value y = partner(shapeOf(x));
    return below(2) ? map<arith::AddFOp>({x, y}) : map<arith::MulFOp>({y, x});
  }

  Value scale(Value x) {
    return MapOp::create(builder, typeOf(x), x, [](OpBuilder &inner, Location loc, ValueRange e) {
      Value half = arith::ConstantOp::create(inner, loc, inner.getF32FloatAttr(0.5));
      return arith::MulFOp::create(inner, loc, e[0], half);
    });
  }

  /// Splits the extents into factors, which may be shuffled, and groups those anew.
  Value reshape(Value x) {
    Dims factors;
    for (const Dim &extent : shapeOf(x)) {
      Dim divisor = pickExtent();
      std::optional<Dim> quotient = extent.divideExactly(divisor);
      factors.append(quotient ? Dims{*quotient, divisor} : Dims{extent});
    }
    if (!below(4))
      std::swap(factors[below(factors.size())], factors.back());
    Dims shape;
    for (const Dim &factor : factors)
      (shape.empty() || below(3) ? shape.emplace_back(1) : shape.back()) *= factor;
    return ReshapeOp::create(builder, floats(shape), x);
  }

  Value transpose(Value x) {
    auto order = llvm::to_vector(llvm::seq(rankOf(x)));
    std::swap(order[pickAxis(x)], order[pickAxis(x)]);
    std::swap(order[pickAxis(x)], order[pickAxis(x)]);
    return TransposeOp::create(builder, floats(applyPermutation(shapeOf(x), order)), x, order);
  }

  /// The second half, every other element, or all of them backwards.
  Value slice(Value x) {
    int64_t axis = pickAxis(x);
    Dim extent = shapeOf(x)[axis], half = floorDiv(extent, 2);
    std::tuple<Dim, int64_t, Dim> choices[] = {
        {half, 1, extent - half}, {0, 2, extent - half}, {extent - 1, -1, extent}};
    auto [start, step, length] = choices[below(3)];
    SmallVector<int64_t> steps(rankOf(x), 1);
    steps[axis] = step;
    return SliceOp::create(builder, floats(with(shapeOf(x), axis, length)), x,
                           with(Dims(rankOf(x), 0), axis, start), steps);
  }

  Value concat(Value x) {
    int64_t axis = pickAxis(x);
    SmallVector<Value> parts{x};
    Dim total = shapeOf(x)[axis];
    do {
      Dim extent = below(2) ? shapeOf(x)[axis] : pickExtent();
      parts.insert(below(2) ? parts.begin() : parts.end(), partner(with(shapeOf(x), axis, extent)));
      total += extent;
    } while (!below(3));
    return ConcatOp::create(builder, floats(with(shapeOf(x), axis, total)), parts, axis);
  }

  Value repeat(Value x) {
    Dims shape(shapeOf(x));
    Dim *added = shape.insert(shape.begin() + pickAxis(x), 1);
    Value unsqueezed = ReshapeOp::create(builder, floats(shape), x);
    *added = pickExtent();
    return broadcast(unsqueezed, shape);
  }

  Value reduce(Value x) {
    int64_t axis = below(2) ? rankOf(x) - 1 : pickAxis(x);
    Value total = ReduceOp::create(builder, floats(with(shapeOf(x), axis, 1)),
                                   below(2) ? ReduceKind::Sum : ReduceKind::Max, x, axis);
    return map<math::TanhOp>(total);
  }

  Value centre(Value x) {
    pool.push_back(reduce(x));
    return map<arith::SubFOp>({x, broadcast(pool.back(), shapeOf(x))});
  }

  Value scan(Value x) { return ScanOp::create(builder, x.getType(), x, pickAxis(x)); }

  Value times(Value x, const Dim &columns) {
    Dims right(shapeOf(x).drop_back(2));
    right.append({shapeOf(x).back(), columns});
    Value weights =
        below(2) ? partner(right) : broadcast(input(ArrayRef(right).take_back(2)), right);
    return DotOp::create(builder, floats(with(shapeOf(x), rankOf(x) - 1, columns)), x, weights);
  }

  Value dot(Value x) {
    if (rankOf(x) < 2)
      return x;
    if (below(3))
      return times(x, pickExtent());
    Dims left(shapeOf(x).drop_back(2));
    left.append({pickExtent(), shapeOf(x)[rankOf(x) - 2]});
    return DotOp::create(builder, floats(with(left, rankOf(x) - 1, shapeOf(x).back())),
                         partner(left), x);
  }

  Value gated(Value x) {
    if (rankOf(x) < 2)
      return x;
    Dim columns = pickExtent();
    Value both = below(2) ? binary(times(x, 2 * columns)) : nullptr;
    auto factor = [&](const Dim &start) -> Value {
      int64_t last = rankOf(x) - 1;
      if (!both)
        return times(x, columns);
      return SliceOp::create(builder, floats(with(shapeOf(x), last, columns)), both,
                             with(Dims(rankOf(x), 0), last, start),
                             SmallVector<int64_t>(rankOf(x), 1));
    };
    return map<arith::MulFOp>({unary(factor(0)), factor(columns)});
  }

  /// Each position along `axis`, times `factor`, plus `shift`.
  Value positions(ArrayRef<Dim> shape, int64_t axis, int64_t factor, int64_t shift) {
    auto integers = [&](ArrayRef<Dim> s) { return TensorType::get(s, builder.getI64Type()); };
    Value iota = IotaOp::create(builder, integers(shape[axis]));
    Value line =
        ReshapeOp::create(builder, integers(with(Dims(shape.size(), 1), axis, shape[axis])), iota);
    return MapOp::create(builder, integers(shape), broadcast(line, shape),
                         [&](OpBuilder &inner, Location loc, ValueRange x) {
                           auto constant = [&](int64_t c) {
                             return arith::ConstantIntOp::create(inner, loc, c, 64);
                           };
                           Value scaled = arith::MulIOp::create(inner, loc, x[0], constant(factor));
                           return arith::AddIOp::create(inner, loc, scaled, constant(shift));
                         });
  }

  Value mask(Value x) {
    SmallVector<Value> inputs{x, positions(shapeOf(x), pickAxis(x), 1, 0),
                              positions(shapeOf(x), pickAxis(x), 2, 1)};
    auto predicate = static_cast<arith::CmpIPredicate>(below(10));
    return MapOp::create(builder, typeOf(x), inputs,
                         [&](OpBuilder &inner, Location loc, ValueRange e) {
                           Value keep = arith::CmpIOp::create(inner, loc, predicate, e[1], e[2]);
                           Value other = arith::NegFOp::create(inner, loc, e[0]);
                           return arith::SelectOp::create(inner, loc, keep, e[0], other);
                         });
  }

  Value siblings(Value x) {
    if (rankOf(x) != 2 || !shapeOf(x)[1].isConstant())
      return x;
    auto constant = [&](ArrayRef<Dim> shape) -> Value {
      return createRandomArray(floats(shape), {}, random()).toConstant(builder, builder.getLoc());
    };
    auto project = [&] {
      Dims shape{shapeOf(x)[0], 8};
      Value y = DotOp::create(builder, floats(shape), x, constant({shapeOf(x)[1], 8}));
      return transpose(below(4) ? map<arith::AddFOp>({y, broadcast(constant({8}), shape)}) : y);
    };
    pool.push_back(project());
    return binary(project());
  }

  /// Fills the scores on one side of a diagonal, or where a tensor says so.
  Value maskScores(Value scores, float fill) {
    ArrayRef<Dim> shape = shapeOf(scores);
    int64_t last = rankOf(scores) - 1;
    SmallVector<Value> inputs{scores, positions(shape, last, 1, below(3)),
                              below(3) ? positions(shape, last - 1, below(4) ? 1 : 0, below(3))
                                       : partner(shape, builder.getI64Type())};
    auto predicate = static_cast<arith::CmpIPredicate>(below(6));
    bool adds = below(2);
    return MapOp::create(
        builder, typeOf(scores), inputs, [&](OpBuilder &inner, Location loc, ValueRange e) {
          auto constant = [&](float c) -> Value {
            return arith::ConstantOp::create(inner, loc, inner.getF32FloatAttr(c));
          };
          Value keep = arith::CmpIOp::create(inner, loc, predicate, e[1], e[2]);
          Value kept = adds ? constant(0) : e[0];
          Value chosen = arith::SelectOp::create(inner, loc, keep, kept, constant(fill));
          return adds ? arith::AddFOp::create(inner, loc, e[0], chosen) : chosen;
        });
  }

  /// A row of nothing but -inf gives zeros.
  Value softmax(Value x) {
    int64_t last = rankOf(x) - 1;
    auto spread = [&](ReduceKind kind, Value y) {
      return broadcast(ReduceOp::create(builder, floats(with(shapeOf(x), last, 1)), kind, y, last),
                       shapeOf(x));
    };
    Value powers = map<math::ExpOp>(map<arith::SubFOp>({x, spread(ReduceKind::Max, x)}));
    Value shares = map<arith::DivFOp>({powers, spread(ReduceKind::Sum, powers)});
    return MapOp::create(
        builder, typeOf(x), shares, [](OpBuilder &inner, Location loc, ValueRange p) {
          Value isNaN = arith::CmpFOp::create(inner, loc, arith::CmpFPredicate::UNO, p[0], p[0]);
          Value zero = arith::ConstantOp::create(inner, loc, inner.getF32FloatAttr(0));
          return arith::SelectOp::create(inner, loc, isNaN, zero, p[0]);
        });
  }

  Value attend(Value x) {
    if (rankOf(x) < 2)
      return x;
    Value scores = dot(below(2) ? scale(x) : x);
    if (!isSmall(scores))
      return x;
    for (size_t count = below(4); count > 0; --count)
      scores = below(3)   ? maskScores(scores, below(2) ? -INFINITY : -1e6F)
               : below(2) ? scale(scores)
                          : map<arith::AddFOp>({scores, partner(shapeOf(scores))});
    Value weights = softmax(scores);
    if (!below(8))
      pool.push_back(weights);
    return times(weights, pickExtent());
  }

  static SmallVector<Subscript> subscripts(Value x, int64_t axis, Value index) {
    SmallVector<Subscript> all;
    for (int64_t other = 0; other < rankOf(x); ++other)
      all.push_back(other == axis ? Subscript{index} : Subscript{nullptr, other});
    return all;
  }

  Value gather(Value x) {
    int64_t axis = pickAxis(x);
    if (evaluateShape(shapeOf(x)[axis], {{"a", 0}, {"b", 0}})[0] == 0)
      return x;
    Dims shape = with(shapeOf(x), axis, pickExtent());
    Value index = below(3) ? partner(shape, builder.getIntegerType(below(2) ? 32 : 64))
                           : positions(shape, pickAxis(x), 2, below(2) ? 0 : -3);
    return GatherOp::create(builder, shape, x, subscripts(x, axis, index));
  }

  /// No two updates may meet, so indices from data come one to a line.
  Value scatter(Value x) {
    int64_t axis = pickAxis(x);
    bool fromData = below(2);
    Dims shape = with(shapeOf(x), axis, fromData ? 1 : below(2) ? shapeOf(x)[axis] : pickExtent());
    Value index = fromData ? partner(shape, builder.getI64Type())
                           : positions(shape, axis, below(2) ? 1 : 2, below(2) ? 0 : 1);
    return ScatterOp::create(builder, partner(shape), x, subscripts(x, axis, index));
  }

  func::FuncOp model;
  ImplicitLocOpBuilder builder;
  std::mt19937 random;
  Dims extents;
  SmallVector<Value> pool;
};

} // namespace

OwningOpRef<ModuleOp> createRandomModel(MLIRContext &context, unsigned seed, bool isStatic) {
  Location loc = UnknownLoc::get(&context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  auto model = func::FuncOp::create(loc, "model", FunctionType::get(&context, {}, {}));
  module->push_back(model);
  Ranges ranges;
  ranges.setSymbol("a", {0, 1000});
  ranges.setSymbol("b", {0, 3});
  setRanges(model, ranges);
  Generator(model, seed, isStatic).run();
  return module;
}

Array createRandomArray(TensorType type, const SymbolValues &symbols, unsigned seed) {
  std::minstd_rand random(seed + 1);
  Array array = Array::zeros(type.getElementType(), evaluateShape(type.getShape(), symbols));
  for (Scalar &element : array.elements)
    element = array.isFloat() ? ofReal(static_cast<double>(random() % 129) / 64 - 1)
                              : ofInteger(static_cast<int64_t>(random() % 15) - 7);
  return array;
}

} // namespace warpsmith::graph
