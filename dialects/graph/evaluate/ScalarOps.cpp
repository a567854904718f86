#include "dialects/graph/evaluate/ScalarOps.h"

#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Unary functions ignore their second operand.
using RealFunction = double (*)(double, double);
using IntegerFunction = int64_t (*)(int64_t, int64_t);

double passNaN(double a, double b, double otherwise) {
  return std::isnan(a) || std::isnan(b) ? NAN : otherwise;
}

RealFunction findRealFunction(StringRef name) {
  using D = double;
  static const llvm::StringMap<RealFunction> functions = {
      {"arith.addf", [](D a, D b) { return a + b; }},
      {"arith.subf", [](D a, D b) { return a - b; }},
      {"arith.mulf", [](D a, D b) { return a * b; }},
      {"arith.divf", [](D a, D b) { return a / b; }},
      {"arith.remf", [](D a, D b) { return std::fmod(a, b); }},
      {"arith.negf", [](D a, D) { return -a; }},
      {"arith.extf", [](D a, D) { return a; }},
      {"arith.truncf", [](D a, D) { return a; }},
      {"arith.maximumf", [](D a, D b) { return passNaN(a, b, std::max(a, b)); }},
      {"arith.minimumf", [](D a, D b) { return passNaN(a, b, std::min(a, b)); }},
      {"arith.maxnumf", [](D a, D b) { return std::fmax(a, b); }},
      {"arith.minnumf", [](D a, D b) { return std::fmin(a, b); }},
      {"math.absf", [](D a, D) { return std::abs(a); }},
      {"math.acos", [](D a, D) { return std::acos(a); }},
      {"math.acosh", [](D a, D) { return std::acosh(a); }},
      {"math.asin", [](D a, D) { return std::asin(a); }},
      {"math.asinh", [](D a, D) { return std::asinh(a); }},
      {"math.atan", [](D a, D) { return std::atan(a); }},
      {"math.atan2", [](D a, D b) { return std::atan2(a, b); }},
      {"math.atanh", [](D a, D) { return std::atanh(a); }},
      {"math.cbrt", [](D a, D) { return std::cbrt(a); }},
      {"math.ceil", [](D a, D) { return std::ceil(a); }},
      {"math.copysign", [](D a, D b) { return std::copysign(a, b); }},
      {"math.cos", [](D a, D) { return std::cos(a); }},
      {"math.cosh", [](D a, D) { return std::cosh(a); }},
      {"math.erf", [](D a, D) { return std::erf(a); }},
      {"math.erfc", [](D a, D) { return std::erfc(a); }},
      {"math.exp", [](D a, D) { return std::exp(a); }},
      {"math.exp2", [](D a, D) { return std::exp2(a); }},
      {"math.expm1", [](D a, D) { return std::expm1(a); }},
      {"math.floor", [](D a, D) { return std::floor(a); }},
      {"math.log", [](D a, D) { return std::log(a); }},
      {"math.log10", [](D a, D) { return std::log10(a); }},
      {"math.log1p", [](D a, D) { return std::log1p(a); }},
      {"math.log2", [](D a, D) { return std::log2(a); }},
      {"math.powf", [](D a, D b) { return std::pow(a, b); }},
      {"math.round", [](D a, D) { return std::round(a); }},
      {"math.roundeven", [](D a, D) { return std::nearbyint(a); }},
      {"math.rsqrt", [](D a, D) { return 1 / std::sqrt(a); }},
      {"math.sin", [](D a, D) { return std::sin(a); }},
      {"math.sinh", [](D a, D) { return std::sinh(a); }},
      {"math.sqrt", [](D a, D) { return std::sqrt(a); }},
      {"math.tan", [](D a, D) { return std::tan(a); }},
      {"math.tanh", [](D a, D) { return std::tanh(a); }},
      {"math.trunc", [](D a, D) { return std::trunc(a); }},
  };
  return functions.lookup(name);
}

/// Arithmetic in 128 bits cannot overflow, and narrowing wraps.
using Wide = __int128;
int64_t wrap(Wide value) { return static_cast<int64_t>(value); }

int64_t floorDivide(int64_t a, int64_t b) {
  return b == 0 ? 0 : wrap(Wide(a) / b - (Wide(a) % b != 0 && (a < 0) != (b < 0)));
}

/// Functions whose operands are read as signed.
IntegerFunction findSignedFunction(StringRef name) {
  using I = int64_t;
  static const llvm::StringMap<IntegerFunction> functions = {
      {"arith.addi", [](I a, I b) { return wrap(Wide(a) + b); }},
      {"arith.subi", [](I a, I b) { return wrap(Wide(a) - b); }},
      {"arith.muli", [](I a, I b) { return wrap(Wide(a) * b); }},
      {"arith.divsi", [](I a, I b) { return b == 0 ? 0 : wrap(Wide(a) / b); }},
      {"arith.remsi", [](I a, I b) { return b == 0 ? 0 : wrap(Wide(a) % b); }},
      {"arith.floordivsi", floorDivide},
      {"arith.ceildivsi", [](I a, I b) { return wrap(-Wide(floorDivide(wrap(-Wide(a)), b))); }},
      {"arith.maxsi", [](I a, I b) { return std::max(a, b); }},
      {"arith.minsi", [](I a, I b) { return std::min(a, b); }},
      {"arith.andi", [](I a, I b) { return a & b; }},
      {"arith.ori", [](I a, I b) { return a | b; }},
      {"arith.xori", [](I a, I b) { return a ^ b; }},
      {"arith.shli", [](I a, I b) { return b < 0 || b > 63 ? 0 : a << b; }},
      {"arith.shrsi", [](I a, I b) { return a >> (b < 0 || b > 63 ? 63 : b); }},
      {"arith.extsi", [](I a, I) { return a; }},
      {"arith.trunci", [](I a, I) { return a; }},
      {"math.absi", [](I a, I) { return a < 0 ? wrap(-Wide(a)) : a; }},
  };
  return functions.lookup(name);
}

using UnsignedFunction = uint64_t (*)(uint64_t, uint64_t);

UnsignedFunction findUnsignedFunction(StringRef name) {
  using U = uint64_t;
  static const llvm::StringMap<UnsignedFunction> functions = {
      {"arith.divui", [](U a, U b) { return b == 0 ? 0 : a / b; }},
      {"arith.remui", [](U a, U b) { return b == 0 ? 0 : a % b; }},
      {"arith.maxui", [](U a, U b) { return std::max(a, b); }},
      {"arith.minui", [](U a, U b) { return std::min(a, b); }},
      {"arith.shrui", [](U a, U b) { return b > 63 ? 0 : a >> b; }},
      {"arith.extui", [](U a, U) { return a; }},
  };
  return functions.lookup(name);
}

int64_t asSigned(Scalar value, unsigned width) { return llvm::SignExtend64(value.integer, width); }

uint64_t asUnsigned(Scalar value, unsigned width) {
  return value.integer & llvm::maskTrailingOnes<uint64_t>(width);
}

Scalar ofBits(uint64_t bits, unsigned width) {
  return ofInteger(width == 1 ? static_cast<int64_t>(bits & 1) : llvm::SignExtend64(bits, width));
}

Scalar saturate(double value, unsigned width, bool isUnsigned) {
  llvm::APSInt result(width, isUnsigned);
  bool exact = false;
  APFloat(value).convertToInteger(result, APFloat::rmTowardZero, &exact);
  return ofBits(result.getZExtValue(), width);
}

/// Ops that mix floats, integers and booleans, or take three operands.
ScalarFunction getMixedFunction(Operation *op, unsigned from, unsigned to) {
  using In = const Scalar *;
  return TypeSwitch<Operation *, ScalarFunction>(op)
      .Case([](arith::SelectOp) { return [](In x) { return x[0].integer ? x[1] : x[2]; }; })
      .Case([](CheckOp) { return [](In x) { return x[0]; }; })
      .Case([](math::FmaOp) {
        return [](In x) { return ofReal(std::fma(x[0].real, x[1].real, x[2].real)); };
      })
      .Case([](arith::CmpFOp op) {
        return [is = op.getPredicate()](In x) {
          return ofInteger(arith::applyCmpPredicate(is, APFloat(x[0].real), APFloat(x[1].real)));
        };
      })
      .Case([&](arith::CmpIOp op) {
        return [from, is = op.getPredicate()](In x) {
          return ofInteger(arith::applyCmpPredicate(is, APInt(from, asUnsigned(x[0], from)),
                                                    APInt(from, asUnsigned(x[1], from))));
        };
      })
      .Case([](arith::BitcastOp op) {
        return [from = op.getIn().getType(), to = op.getType()](In x) {
          return fromBits(to, toBits(from, *x));
        };
      })
      .Case([](math::IsNaNOp) { return [](In x) { return ofInteger(std::isnan(x->real)); }; })
      .Case([](math::IsInfOp) { return [](In x) { return ofInteger(std::isinf(x->real)); }; })
      .Case([&](arith::FPToSIOp) { return [to](In x) { return saturate(x->real, to, false); }; })
      .Case([&](arith::FPToUIOp) { return [to](In x) { return saturate(x->real, to, true); }; })
      .Case([&](arith::SIToFPOp) {
        return [from](In x) { return ofReal(static_cast<double>(asSigned(*x, from))); };
      })
      .Case([&](arith::UIToFPOp) {
        return [from](In x) { return ofReal(static_cast<double>(asUnsigned(*x, from))); };
      })
      .Default(nullptr);
}

ScalarFunction getUnroundedFunction(Operation *op) {
  StringRef name = op->getName().getStringRef();
  unsigned last = op->getNumOperands() - 1;
  unsigned from = op->getOperand(0).getType().getIntOrFloatBitWidth();
  unsigned to = op->getResult(0).getType().getIntOrFloatBitWidth();
  if (RealFunction f = findRealFunction(name))
    return [=](const Scalar *x) { return ofReal(f(x[0].real, x[last].real)); };
  if (IntegerFunction f = findSignedFunction(name))
    return [=](const Scalar *x) {
      return ofBits(f(asSigned(x[0], from), asSigned(x[last], from)), to);
    };
  if (UnsignedFunction f = findUnsignedFunction(name))
    return [=](const Scalar *x) {
      return ofBits(f(asUnsigned(x[0], from), asUnsigned(x[last], from)), to);
    };
  return getMixedFunction(op, from, to);
}

} // namespace

ScalarFunction getScalarFunction(Operation *op, Arithmetic arithmetic) {
  auto isScalar = [](Type type) {
    return type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64;
  };
  if (op->getNumResults() != 1 || !llvm::all_of(op->getResultTypes(), isScalar) ||
      !llvm::all_of(op->getOperandTypes(), isScalar))
    return nullptr;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return [value = toScalar(constant.getValue())](const Scalar *) { return value; };
  ScalarFunction function = op->getNumOperands() ? getUnroundedFunction(op) : nullptr;
  Type type = op->getResult(0).getType();
  bool rounds = arithmetic == Arithmetic::OwnType ||
                isa<arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp>(op);
  if (!function || !rounds || !isa<FloatType>(type))
    return function;
  return [=](const Scalar *operands) { return roundTo(type, function(operands)); };
}

Scalar combine(ReduceKind kind, bool isFloat, Scalar a, Scalar b) {
  auto x = static_cast<uint64_t>(a.integer), y = static_cast<uint64_t>(b.integer);
  switch (kind) {
  case ReduceKind::Sum:
    return isFloat ? ofReal(a.real + b.real) : ofInteger(static_cast<int64_t>(x + y));
  case ReduceKind::Prod:
    return isFloat ? ofReal(a.real * b.real) : ofInteger(static_cast<int64_t>(x * y));
  case ReduceKind::Max:
    return (isFloat ? b.real > a.real || std::isnan(b.real) : b.integer > a.integer) ? b : a;
  case ReduceKind::Min:
    return (isFloat ? b.real < a.real || std::isnan(b.real) : b.integer < a.integer) ? b : a;
  }
  llvm_unreachable("all kinds are handled");
}

Scalar update(std::optional<ReduceKind> kind, Type type, Scalar held, Scalar given) {
  if (!kind)
    return given;
  Scalar both = combine(*kind, isa<FloatType>(type), held, given);
  return isa<FloatType>(type) ? both : ofBits(both.integer, type.getIntOrFloatBitWidth());
}

Scalar getIdentity(ReduceKind kind, Type type) {
  bool isFloat = isa<FloatType>(type);
  unsigned width = type.getIntOrFloatBitWidth();
  switch (kind) {
  case ReduceKind::Sum:
    return isFloat ? ofReal(0) : ofInteger(0);
  case ReduceKind::Prod:
    return isFloat ? ofReal(1) : ofInteger(1);
  case ReduceKind::Max:
    return isFloat ? ofReal(-INFINITY) : ofInteger(llvm::minIntN(width));
  case ReduceKind::Min:
    return isFloat ? ofReal(INFINITY) : ofInteger(llvm::maxIntN(width));
  }
  llvm_unreachable("all kinds are handled");
}

FailureOr<ScalarProgram> ScalarProgram::compile(Block &block, Arithmetic arithmetic) {
  ScalarProgram program;
  DenseMap<Value, unsigned> slotOf;
  for (BlockArgument argument : block.getArguments())
    slotOf.insert({argument, slotOf.size()});
  for (Operation &op : block.without_terminator()) {
    Step step{getScalarFunction(&op, arithmetic), {}};
    if (!step.function)
      return op.emitOpError("cannot be evaluated");
    for (auto [slot, operand] : llvm::zip(step.operands, op.getOperands()))
      slot = slotOf.at(operand);
    slotOf.insert({op.getResult(0), slotOf.size()});
    if (auto check = dyn_cast<CheckOp>(op))
      program.checks.emplace_back(check, program.steps.size());
    program.steps.push_back(std::move(step));
  }
  for (Value value : block.getTerminator()->getOperands())
    program.yielded.push_back(slotOf.at(value));
  program.slots.resize(slotOf.size() + program.yielded.size());
  return program;
}

ArrayRef<Scalar> ScalarProgram::run(ArrayRef<Scalar> arguments) {
  auto next = llvm::copy(arguments, slots.begin());
  for (const auto &[function, at] : steps) {
    std::array operands = {slots[at[0]], slots[at[1]], slots[at[2]]};
    *next++ = function(operands.data());
  }
  for (unsigned slot : yielded)
    *next++ = slots[slot];
  return ArrayRef(slots).take_back(yielded.size());
}

LogicalResult ScalarProgram::runOnAll(ArrayRef<const Array *> arguments, Array &result) {
  SmallVector<Scalar> elements(arguments.size());
  for (int64_t i = 0; i < result.size(); ++i) {
    for (auto [element, argument] : llvm::zip(elements, arguments))
      element = argument->elements[i];
    result.elements[i] = run(elements).front();
    for (auto [check, step] : checks) {
      Scalar value = slots[steps[step].operands[0]], holds = slots[steps[step].operands[1]];
      if (!holds.integer)
        return emitError(check.getLoc())
               << check.getBefore()
               << (check.getType().isF32() ? fmt::format("{:g}", value.real)
                                           : std::to_string(value.integer))
               << check.getAfter();
    }
  }
  return success();
}

} // namespace warpsmith::graph
