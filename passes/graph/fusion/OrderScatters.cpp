// `--graph-order-scatters`. Atomics add in whatever order the threads arrive, which changes a sum
// of floats but not one of integers. So floats are added in fixed point, and multiplied by adding
// their logarithms. docs/internals/rows.md has the method and its error.

#include "dialects/graph/OpKinds.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/IndexMaps.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_ORDERSCATTERS
#include "passes/graph/Passes.h.inc"

namespace {

using Subscripts = SmallVector<Subscript>;

/// Combines the updates that go to each position of a tensor.
class Accumulator {
public:
  Accumulator(TensorBuilder &b, Value updates, ArrayRef<Dim> shape, Subscripts subscripts)
      : b(b), updates(updates), shape(shape), subscripts(std::move(subscripts)),
        real(typeOf(updates).getComputeType()),
        bits(b.getIntegerType(real.getIntOrFloatBitWidth())) {}

  /// `lookUp` takes a tensor of totals to the shape of `old`.
  using LookUp = function_ref<Value(Value)>;
  Value addTo(Value old, LookUp lookUp);
  Value multiply(Value old, LookUp lookUp);

private:
  // Scalars

  template <typename Op>
  Value apply(auto... operands) {
    return Op::create(b, operands...);
  }
  Value constant(Type type, double value) {
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  }
  Value integer(int64_t value) { return arith::ConstantIntOp::create(b, value, 64); }
  Value is(Value x, arith::CmpFPredicate predicate, double value) {
    return arith::CmpFOp::create(b, predicate, x, constant(x.getType(), value));
  }
  Value isFinite(Value x) {
    return is(apply<math::AbsFOp>(x), arith::CmpFPredicate::OLT, INFINITY);
  }
  Value isNonZero(Value count) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, count, integer(0));
  }
  Value powerOfTwoBelow(Value x);
  Value gainOf(Value count, Type type);
  Value toLimb(Value x, Value gain, int limb);
  Value fromLimbs(ValueRange limbs, Value gain);
  Value toFlags(Value first, Value second);
  Value fromFlags(Value flags, double first, double second, Value neither);

  // Tensors

  int limbCount() const { return real.isF64() ? 2 : 1; }
  Value mostAtOnePosition(ArrayRef<Dim> over);
  Value scatter(ReduceKind kind, Value terms, ArrayRef<Subscript> at) {
    return ScatterOp::create(b, terms, b.identity(typeOf(terms).withShape(shape)), at, kind);
  }

  TensorBuilder &b;
  Value updates;
  Dims shape;
  Subscripts subscripts;
  Type real, bits;
};

/// Of a positive number. It is kept to where both it and its reciprocal are normal.
Value Accumulator::powerOfTwoBelow(Value x) {
  auto type = cast<FloatType>(x.getType());
  double least = APFloat::getSmallestNormalized(type.getFloatSemantics()).convertToDouble();
  x = apply<arith::MaxNumFOp>(x, constant(type, least));
  x = apply<arith::MinNumFOp>(x, constant(type, 1 / least));
  Type word = b.getIntegerType(type.getWidth());
  Value exponentBits =
      arith::ConstantIntOp::create(b, word, -1LL << (type.getFPMantissaWidth() - 1));
  return apply<arith::BitcastOp>(
      type, apply<arith::AndIOp>(apply<arith::BitcastOp>(word, x), exponentBits));
}

/// The power of two by which `count` numbers of up to 4 can be scaled, and still add up in an i64.
Value Accumulator::gainOf(Value count, Type type) {
  return apply<arith::DivFOp>(constant(type, 0x1p59),
                              powerOfTwoBelow(apply<arith::SIToFPOp>(type, count)));
}

/// A digit of `x` in fixed point. Each limb holds what the one before has rounded off.
Value Accumulator::toLimb(Value x, Value gain, int limb) {
  Value scaled = apply<arith::MulFOp>(x, gain), whole = apply<math::RoundEvenOp>(scaled);
  return limb == 0 ? apply<arith::FPToSIOp>(b.getI64Type(), whole)
                   : toLimb(apply<arith::SubFOp>(scaled, whole), gain, limb - 1);
}

Value Accumulator::fromLimbs(ValueRange limbs, Value gain) {
  Value x = apply<arith::SIToFPOp>(gain.getType(), limbs.front());
  if (limbs.size() > 1)
    x = apply<arith::AddFOp>(x, fromLimbs(limbs.drop_front(), gain));
  return apply<arith::MulFOp>(x, apply<arith::DivFOp>(constant(x.getType(), 1), gain));
}

/// Two counts in the halves of an i64.
Value Accumulator::toFlags(Value first, Value second) {
  return apply<arith::OrIOp>(apply<arith::SelectOp>(first, integer(1), integer(0)),
                             apply<arith::SelectOp>(second, integer(1LL << 32), integer(0)));
}

/// The value for the count that is not zero, and NaN if both are not.
Value Accumulator::fromFlags(Value flags, double first, double second, Value neither) {
  Value hasFirst = isNonZero(apply<arith::AndIOp>(flags, integer(UINT32_MAX)));
  Value hasSecond = isNonZero(apply<arith::ShRUIOp>(flags, integer(32)));
  auto ifFirst = [&](double value, Value otherwise) {
    return apply<arith::SelectOp>(hasFirst, constant(neither.getType(), value), otherwise);
  };
  return apply<arith::SelectOp>(hasSecond, ifFirst(NAN, constant(neither.getType(), second)),
                                ifFirst(first, neither));
}

/// Updates that differ along an axis that a subscript follows never meet.
Value Accumulator::mostAtOnePosition(ArrayRef<Dim> over) {
  Dims extents(shapeOf(updates));
  for (const Subscript &subscript : subscripts)
    if (!subscript.index)
      extents[subscript.axis] = 1;
  Value count = ExtentOp::create(b, TensorType::get({}, b.getI64Type()), product(extents));
  return b.broadcast(count, over);
}

/// A first scatter finds the largest magnitude at each position, which sets the unit of its sum.
Value Accumulator::addTo(Value old, LookUp lookUp) {
  using Is = arith::CmpFPredicate;
  // Magnitudes are in the same order as their bits, with NaN on top.
  Value magnitudes = b.map(bits, updates, [&](ValueRange x) {
    return apply<arith::BitcastOp>(bits, apply<math::AbsFOp>(x[0]));
  });
  Value peaks = scatter(ReduceKind::Max, magnitudes, subscripts);
  Value ownPeaks = GatherOp::create(b, shapeOf(updates), peaks, subscripts);

  SmallVector<Value> totals{old, lookUp(peaks), mostAtOnePosition(shapeOf(old))};
  for (int limb = 0; limb < limbCount(); ++limb) {
    Value count = mostAtOnePosition(shapeOf(updates));
    Value terms = b.map(b.getI64Type(), {updates, ownPeaks, count}, [&](ValueRange x) {
      Value peak = apply<arith::BitcastOp>(real, x[1]);
      Value perUnit = apply<arith::DivFOp>(constant(real, 1), powerOfTwoBelow(peak));
      Value digit = toLimb(apply<arith::MulFOp>(x[0], perUnit), gainOf(x[2], real), limb);
      // Beside an infinity or a NaN, only those count.
      Value flags = toFlags(is(x[0], Is::UEQ, INFINITY), is(x[0], Is::UEQ, -INFINITY));
      return apply<arith::SelectOp>(isFinite(peak), digit, flags);
    });
    totals.push_back(lookUp(scatter(ReduceKind::Sum, terms, subscripts)));
  }
  return b.map(elementTypeOf(old), totals, [&](ValueRange x) {
    Value peak = apply<arith::BitcastOp>(real, x[1]), unit = powerOfTwoBelow(peak);
    Value units = fromLimbs(x.drop_front(3), gainOf(x[2], real));
    Value sum = apply<arith::MulFOp>(units, unit);
    // A sum that overflows may still be in range with the old element.
    Value perUnit = apply<arith::DivFOp>(constant(real, 1), unit);
    Value huge = apply<arith::MulFOp>(apply<math::FmaOp>(x[0], perUnit, units), unit);
    Value result = apply<arith::SelectOp>(isFinite(sum), apply<arith::AddFOp>(x[0], sum), huge);
    result = apply<arith::SelectOp>(is(peak, Is::OEQ, 0), x[0], result);
    Value special = apply<arith::AddFOp>(x[0], fromFlags(x[3], INFINITY, -INFINITY, sum));
    return apply<arith::SelectOp>(isFinite(peak), result, special);
  });
}

/// A product may pass the type's range before it meets the old element, so it is applied in steps.
Value Accumulator::multiply(Value old, LookUp lookUp) {
  using Is = arith::CmpFPredicate;
  Type f64 = b.getF64Type();
  auto toF64 = [&](Value x) { return real.isF64() ? x : apply<arith::ExtFOp>(f64, x); };
  // Scales logarithms to below 2, which leaves room to double their digits.
  double range = real.isF64() ? 1024 : 128;

  Value flags = b.map(b.getI64Type(), updates, [&](ValueRange x) {
    return toFlags(is(x[0], Is::UEQ, 0), is(apply<math::AbsFOp>(x[0]), Is::UEQ, INFINITY));
  });
  // Ordinary factors have nothing to count, and an index past the end drops them.
  Subscripts rare = subscripts;
  auto *computed = llvm::find_if(rare, [](const Subscript &each) { return bool(each.index); });
  if (computed != rare.end())
    computed->index = b.map(b.getI64Type(), {computed->index, flags}, [&](ValueRange x) {
      Value index =
          x[0].getType().isInteger(64) ? x[0] : apply<arith::ExtSIOp>(b.getI64Type(), x[0]);
      return apply<arith::SelectOp>(isNonZero(x[1]), index, integer(INT64_MAX));
    });

  SmallVector<Value> totals{old, lookUp(scatter(ReduceKind::Sum, flags, rare)),
                            mostAtOnePosition(shapeOf(old))};
  for (int limb = 0; limb < limbCount(); ++limb) {
    Value count = mostAtOnePosition(shapeOf(updates));
    Value terms = b.map(b.getI64Type(), {updates, count}, [&](ValueRange x) {
      Value log = apply<math::Log2Op>(apply<math::AbsFOp>(toF64(x[0])));
      log = apply<arith::SelectOp>(isFinite(log), log, constant(f64, 0));
      Value digit =
          toLimb(apply<arith::MulFOp>(log, constant(f64, 1 / range)), gainOf(x[1], f64), limb);
      // The lowest bit of the last limb counts the signs.
      digit = apply<arith::ShLIOp>(digit, integer(1));
      Value sign =
          apply<arith::ShRUIOp>(apply<arith::BitcastOp>(b.getI64Type(), toF64(x[0])), integer(63));
      return limb + 1 == limbCount() ? apply<arith::OrIOp>(digit, sign) : digit;
    });
    totals.push_back(lookUp(scatter(ReduceKind::Sum, terms, subscripts)));
  }
  return b.map(elementTypeOf(old), totals, [&](ValueRange x) {
    constexpr int steps = 4;
    Value log = apply<arith::MulFOp>(fromLimbs(x.drop_front(3), gainOf(x[2], f64)),
                                     constant(f64, range / 2 / steps));
    log = apply<arith::MinNumFOp>(apply<arith::MaxNumFOp>(log, constant(f64, -1000)),
                                  constant(f64, 1000));
    Value factor = fromFlags(x[1], 0, INFINITY, apply<math::Exp2Op>(log)), result = toF64(x[0]);
    for (int step = 0; step < steps; ++step)
      result = apply<arith::MulFOp>(result, factor);
    result = apply<arith::SelectOp>(isNonZero(apply<arith::AndIOp>(x.back(), integer(1))),
                                    apply<arith::NegFOp>(result), result);
    return real.isF64() ? result : apply<arith::TruncFOp>(real, result);
  });
}

/// The elements of `old`, combined with totals of this shape.
Value accumulate(TensorBuilder &b, ScatterOp op, ArrayRef<Dim> shape, const Subscripts &at,
                 Value old, Accumulator::LookUp lookUp) {
  Accumulator accumulator(b, op.getUpdates(), shape, at);
  return op.getCombine() == ReduceKind::Sum ? accumulator.addTo(old, lookUp)
                                            : accumulator.multiply(old, lookUp);
}

/// Keeps totals only for the positions that are hit. Of the updates that go to one position, the
/// last is its owner, and the total is kept in the owner's place.
Value scatterSparsely(TensorBuilder &b, ScatterOp op, const Ranges &ranges) {
  Subscripts at = op.getSubscripts();
  ArrayRef<Dim> all = shapeOf(op.getUpdates());

  // Along an axis on which no index depends, updates go together and share their owner.
  Dims groups(all), positions(shapeOf(op)), shape{0};
  Subscripts toOwner(1), ofGroup = at;
  for (auto [position, subscript] : llvm::zip_equal(positions, at)) {
    auto varies = [&](const Subscript &other) {
      return other.index &&
             llvm::any_of(
                 skipViews({other.index, coordinatesOf(all)}, ranges.withDomain(all)).index,
                 [&](const Dim &dim) { return dim.dependsOn(subscript.axis); });
    };
    if (subscript.index || llvm::any_of(at, varies))
      continue;
    position = groups[subscript.axis] = 1;
    shape.push_back(all[subscript.axis]);
    toOwner.push_back(subscript);
  }
  shape.front() = product(groups);
  for (Subscript &subscript : ofGroup)
    if (subscript.index)
      subscript.index = b.slice(subscript.index, groups);

  Type word = b.getIntegerType(ranges.bounds(shape.front()).hi <= INT32_MAX ? 32 : 64);
  Value numbers = IotaOp::create(b, TensorType::get(shape.front(), b.getI64Type()));
  numbers = b.map(word, b.reshape(numbers, groups), [&](ValueRange x) {
    return word.isInteger(64) ? x[0] : arith::TruncIOp::create(b, word, x[0]);
  });
  Value owners = ScatterOp::create(b, numbers, b.identity(TensorType::get(positions, word)),
                                   ofGroup, ReduceKind::Max);
  toOwner.front().index = b.broadcast(GatherOp::create(b, groups, owners, ofGroup), all);

  // The updates of one position all store the same result.
  Value results =
      accumulate(b, op, shape, toOwner, GatherOp::create(b, all, op.getDest(), at),
                 [&](Value totals) { return GatherOp::create(b, all, totals, toOwner); });
  return ScatterOp::create(b, results, op.getDest(), at);
}

/// Totals take three times the bytes of an f32, but leaving out the unused ones takes more kernels.
bool isSparse(ScatterOp op, const Ranges &ranges) {
  constexpr int64_t typicalExtent = 1024, large = 1 << 20;
  auto countOf = [&](Value tensor) {
    return getTypicalValue(product(shapeOf(tensor)), ranges, typicalExtent);
  };
  return countOf(op) >= large && countOf(op.getUpdates()) <= countOf(op) / 4 &&
         !llvm::is_contained(shapeOf(op.getUpdates()), 0);
}

struct OrderScatters : impl::OrderScattersBase<OrderScatters> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (ScatterOp op : llvm::to_vector(body.getOps<ScatterOp>())) {
      if (!op.getCombine() || !dependsOnOrder(*op.getCombine(), elementTypeOf(op)))
        continue;
      TensorBuilder b(op.getLoc(), op);
      op.replaceAllUsesWith(
          isSparse(op, ranges)
              ? scatterSparsely(b, op, ranges)
              : accumulate(b, op, shapeOf(op), op.getSubscripts(), op.getDest(), std::identity()));
      op.erase();
    }
  }
};

} // namespace
} // namespace warpsmith::graph
