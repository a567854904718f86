// Codes: widening them, multiplying them as they are, and those of 4 bits in global memory.

#include "passes/lower/Codes.h"
#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

static constexpr int bytesPerWord = 4;

static FragType typeOf(Value frag) { return cast<FragType>(frag.getType()); }

//===----------------------------------------------------------------------===//
// Widening
//===----------------------------------------------------------------------===//

Values KernelLowering::lowerScalar(Operation &op, ValueRange operands) {
  auto isCode = [](Type type) { return heldAs(type) != type; };
  if (auto extend = dyn_cast<arith::ExtFOp>(op); extend && isCode(extend.getIn().getType()))
    return {extendCode(builder, operands[0], extend.getIn().getType(), extend.getType())};
  if (auto truncate = dyn_cast<arith::TruncFOp>(op); truncate && isCode(truncate.getType()))
    return {truncateToCode(builder, target, truncate, operands[0])};
  if (auto known = dyn_cast<arith::ConstantFloatOp>(op); known && isCode(known.getType()))
    return {arith::ConstantIntOp::create(builder, heldAs(known.getType()),
                                         known.value().bitcastToAPInt())};
  Operation *copy = builder.insert(op.clone());
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(heldAs(result.getType()));
  return copy->getResults();
}

Values KernelLowering::widenScales(Value frag, FloatType wide, bool areFinite) {
  Type element = typeOf(frag).getElementType();
  Values scales = getElements(frag);
  if (isa<Float8E4M3FNType>(element) && wide.getWidth() == 16 &&
      scales.size() % bytesPerWord == 0) {
    scales.clear();
    for (Value word : getAs(frag, builder.getI32Type())) {
      Values even = splitVector(builder, widenCodes(builder, word, 0, element, wide, areFinite));
      Values odd = splitVector(builder, widenCodes(builder, word, 1, element, wide, areFinite));
      scales.append({even[0], odd[0], even[1], odd[1]});
    }
  } else if (element != wide) {
    for (Value &scale : scales)
      scale = extendCode(builder, scale, element, wide);
  }
  for (Value &scale : scales)
    scale = joinVector(builder, Values(32 / wide.getWidth(), scale));
  return scales;
}

void KernelLowering::lower(DequantizeOp op) {
  auto wide = cast<FloatType>(op.getType().getElementType());
  auto widenAll = [&](Value frag) {
    return frag ? widenScales(frag, wide, op.getPrepared()) : Values();
  };
  auto registerOf = [](Value frag, Point point) {
    return *typeOf(frag).getLayout().findRegister(point);
  };
  Values words = getAs(op.getCodes(), builder.getI32Type());
  Values zeros = widenAll(op.getZeros()), scales = widenAll(op.getScales());

  Layout layout = op.getType().getLayout();
  Values results;
  for (int index = 0; index < layout.registerCount(); index += 32 / wide.getWidth()) {
    DequantizeOp::Source source = op.getSource(layout.ofRegister(index));
    Value values = widenCodes(builder, words[registerOf(op.getCodes(), source.word) / bytesPerWord],
                              source.position, op.getCodeType(), wide, op.getPrepared());
    if (op.getZeros())
      values =
          LLVM::FSubOp::create(builder, values, zeros[registerOf(op.getZeros(), source.block)]);
    if (op.getScales())
      values =
          LLVM::FMulOp::create(builder, values, scales[registerOf(op.getScales(), source.block)]);
    results.push_back(LLVM::BitcastOp::create(builder, builder.getI32Type(), values));
  }
  setRegisters(op, results);
}

void KernelLowering::lower(AdvanceOp op) {
  set(op, advance(builder, get(op.getSource()),
                  getInt(op.getColumns()) * op.getType().getElementBytes()));
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static NVVM::MMATypes mmaTypeOf(Value operand) {
  Type element = typeOf(operand).getElementType();
  if (element.isInteger())
    return NVVM::MMATypes::e2m1;
  return isa<Float8E5M2Type>(element) ? NVVM::MMATypes::e5m2 : NVVM::MMATypes::e4m3;
}

/// Every lane that could be selected holds the scales, so all selectors are zero.
static Value multiplyScaled(Builder &builder, std::array<NVVM::MMATypes, 2> types,
                            const MmaAtom &atom, Value leftScales, Value rightScales, int blocks) {
  bool isFp4 = types[0] == NVVM::MMATypes::e2m1;
  Value first = Int(builder, 0, 16);
  return NVVM::MmaBlockScaleOp::create(
      builder, atom.resultType(), atom.left, atom.right, atom.sums, leftScales, first, first,
      rightScales, first, first, ArrayRef<int64_t>{16, 8, isFp4 ? 64 : 32}, types,
      blocks == 4   ? NVVM::ScaleVecSize::X4
      : blocks == 2 ? NVVM::ScaleVecSize::X2
                    : NVVM::ScaleVecSize::X1,
      blocks == 4 ? NVVM::BlockScaleFormat::UE4M3 : NVVM::BlockScaleFormat::UE8M0,
      isFp4 ? NVVM::MMABlockScaleKind::MXF4NVF4 : NVVM::MMABlockScaleKind::MXF8F6F4);
}

Value KernelLowering::multiplyFp8(MmaOp op, const MmaAtom &atom) {
  std::array types{mmaTypeOf(op.getLeft()), mmaTypeOf(op.getRight())};
  // GeForce cards halve the rate of the plain instruction, but not that of the block-scaled one.
  if (target.has(Feature::BlockScaledMma)) {
    constexpr int scaleOfOne = 127;
    return multiplyScaled(builder, types, atom, constant(scaleOfOne), constant(scaleOfOne), 1);
  }
  std::string intrinsic = fmt::format("llvm.nvvm.mma.m16n8k32.row.col.f32.{}.{}.f32",
                                      stringifyEnum(types[0]).str(), stringifyEnum(types[1]).str());
  auto operands = llvm::to_vector(llvm::concat<const Value>(atom.left, atom.right, atom.sums));
  return LLVM::CallIntrinsicOp::create(builder, atom.resultType(), builder.getStringAttr(intrinsic),
                                       operands)
      .getResult(0);
}

void KernelLowering::lower(ScaledMmaOp op) {
  int blocks = op.getLeftScales().getType().getShape().column;
  auto wordsOf = [&](Value scales) {
    Values words = getAs(scales, builder.getIntegerType(8 * blocks));
    for (Value &word : words)
      word = builder.createOrFold<arith::ExtUIOp>(builder.getI32Type(), word);
    return words;
  };
  Values left = wordsOf(op.getLeftScales()), right = wordsOf(op.getRightScales());
  auto wordOf = [&](Value scales, int row) {
    return *typeOf(scales).getLayout().findRegister({row, 0}) / blocks;
  };

  // The instruction takes scales without signs, so those move into the codes. For weights that was
  // done when they were packed. Neighbouring lanes hold the scales of rows 8 apart.
  bool hasSigns = isa<Float8E4M3FNType>(op.getLeftScales().getType().getElementType());
  Values own = left, neighbours;
  if (hasSigns) {
    for (Value &word : left) {
      neighbours.push_back(shuffle(NVVM::ShflKind::bfly, word, constant(1)));
      word = Int(builder, word) & 0x7F7F7F7F;
    }
  }
  auto moveSigns = [&](MmaAtom &atom, int word) {
    constexpr int eachNibble = 0x1111;
    Int first = (thread() % 2 * 4 + thread() / 2 % 2 + 8) * eachNibble;
    for (auto [index, codes] : llvm::enumerate(atom.left))
      codes = flipByScale(builder, codes, own[word], neighbours[word],
                          first ^ int64_t(index % 2 * 4 + index / 2 * 2) * eachNibble);
  };

  multiplyAtoms(op.getLeft(), op.getRight(), op.getAccumulator(), op, [&](MmaAtom atom) {
    int word = wordOf(op.getLeftScales(), atom.origin.row);
    if (hasSigns)
      moveSigns(atom, word);
    return multiplyScaled(builder, {mmaTypeOf(op.getLeft()), mmaTypeOf(op.getRight())}, atom,
                          left[word], right[wordOf(op.getRightScales(), atom.origin.column)],
                          blocks);
  });
}

//===----------------------------------------------------------------------===//
// Halves of bytes in global memory
//===----------------------------------------------------------------------===//

/// Where element `offset` of 4 bits starts in an aligned `unit` of that many elements.
static Value bitOf(Builder &builder, Int offset, int unit, Type type) {
  return builder.createOrFold<arith::TruncIOp>(type, Value(offset % unit * 4));
}

Value KernelLowering::pickNibble(Value byte, Value offset) {
  Value moved =
      arith::ShRUIOp::create(builder, byte, bitOf(builder, {builder, offset}, 2, byte.getType()));
  return arith::TruncIOp::create(builder, builder.getI4Type(), moved);
}

/// Another thread may be storing the other half of the byte.
void KernelLowering::storeNibble(Value buffer, Value offset, Value nibble, Value condition) {
  constexpr int perWord = 8;
  Type i32 = builder.getI32Type();
  emitIf(builder, condition, [&] {
    Int index(builder, offset);
    Value word = elementAt(builder, buffer, i32, index / perWord);
    auto placed = [&](Value bits) {
      return Int(builder,
                 arith::ShLIOp::create(builder, bits, bitOf(builder, index, perWord, i32)));
    };
    auto update = [&](LLVM::AtomicBinOp how, Value bits) {
      LLVM::AtomicRMWOp::create(builder, how, word, bits, LLVM::AtomicOrdering::monotonic,
                                "device");
    };
    update(LLVM::AtomicBinOp::_and, placed(constant(0xF)) ^ -1);
    update(LLVM::AtomicBinOp::_or, placed(arith::ExtUIOp::create(builder, i32, nibble)));
  });
}

} // namespace warpsmith::lower
