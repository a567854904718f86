#include "passes/lower/InlinePtx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

using namespace mlir;

namespace warpsmith::lower::ptx {

static const char *registerClass(Type type) {
  if (type.isF32())
    return "f";
  if (type.isInteger(1))
    return "b";
  if (type.isInteger(16))
    return "h";
  return type.isInteger(32) ? "r" : "l";
}

/// `{$first, ...}`
static std::string operandList(int first, int count) {
  auto numbers = llvm::to_vector(llvm::seq(first, first + count));
  return fmt::format("{{${}}}", fmt::join(numbers, ", $"));
}

/// The text numbers the results first and then `inputs`. `initial` values are tied to the results.
static Values assemble(Builder &builder, const std::string &text, ArrayRef<Type> results,
                       ValueRange inputs, ValueRange initial, bool hasSideEffects = true) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back(std::string("=") + registerClass(type));
  for (Value input : inputs)
    constraints.push_back(registerClass(input.getType()));
  for (size_t index = 0; index < initial.size(); ++index)
    constraints.push_back(std::to_string(index));

  Values operands(inputs);
  llvm::append_range(operands, initial);
  Type type = results.size() > 1 ? LLVM::LLVMStructType::getLiteral(builder.getContext(), results)
                                 : (results.empty() ? Type() : results.front());
  auto op = LLVM::InlineAsmOp::create(
      builder, type, operands, text, llvm::join(constraints, ","), hasSideEffects,
      /*is_align_stack=*/false, LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  return type ? splitStruct(builder, op.getRes()) : Values();
}

Values emit(Builder &builder, const Wgmma &wgmma) {
  int count = wgmma.accumulatorCount, leftCount = wgmma.left.size();
  bool leftIsShared = leftCount == 1;
  // Only floats can be negated, by a factor for each operand.
  std::string options = wgmma.accumulatorType.isF32() ? ", 1, 1" : "";
  if (wgmma.canTranspose && leftIsShared)
    options += fmt::format(", {:d}", wgmma.leftTransposed);
  if (wgmma.canTranspose)
    options += fmt::format(", {:d}", wgmma.rightTransposed);
  std::string text =
      fmt::format("{{ .reg .pred p; setp.ne.b32 p, {:d}, 0; {} {}, {}, ${}, p{}; }}",
                  !wgmma.accumulators.empty(), wgmma.instruction.str(), operandList(0, count),
                  leftIsShared ? fmt::format("${}", count) : operandList(count, leftCount),
                  count + leftCount, options);
  Values inputs = wgmma.left;
  inputs.push_back(wgmma.right);
  return assemble(builder, text, SmallVector<Type>(count, wgmma.accumulatorType), inputs,
                  wgmma.accumulators);
}

Values pin(Builder &builder, ValueRange values) {
  Values pinned;
  for (Value value : values)
    pinned.append(assemble(builder, "", value.getType(), {}, value));
  return pinned;
}

Value pinAddress(Builder &builder, Value pointer) {
  Value bits = LLVM::PtrToIntOp::create(builder, builder.getI32Type(), pointer);
  return LLVM::IntToPtrOp::create(builder, pointer.getType(), pin(builder, bits).front());
}

Value maskAndFlip(Builder &builder, Value word, uint32_t kept, uint32_t flipped) {
  std::string text = fmt::format("lop3.b32 $0, $1, {:#x}, {:#x}, 0x6a;", kept, flipped);
  return assemble(builder, text, word.getType(), word, {}, /*hasSideEffects=*/false).front();
}

/// `.v4.b32`
static std::string accessSuffix(Type type, int count) {
  return (count > 1 ? fmt::format(".v{}", count) : "") +
         fmt::format(".b{}", type.getIntOrFloatBitWidth());
}

Values loadIf(Builder &builder, Value condition, Displaced address, Type type, int count,
              bool isReadOnly) {
  // PTX has no 8-bit registers.
  Type held = type.isInteger(8) ? builder.getI16Type() : type;
  std::string text =
      fmt::format("@${} ld.global{}{} {}, [${}+{}];", count, isReadOnly ? ".nc" : "",
                  accessSuffix(type, count), operandList(0, count), count + 1, address.bytes);
  Values zeros(count, Int(builder, 0, held.getIntOrFloatBitWidth()));
  Values words = assemble(builder, text, SmallVector<Type>(count, held),
                          {condition, address.pointer}, zeros, /*hasSideEffects=*/!isReadOnly);
  if (held != type)
    words.front() = arith::TruncIOp::create(builder, type, words.front());
  return words;
}

void storeIf(Builder &builder, Value condition, Displaced address, ValueRange words) {
  Type type = words.front().getType();
  int count = words.size();
  Values inputs{condition, address.pointer};
  llvm::append_range(inputs, words);
  if (type.isInteger(8))
    inputs.back() = arith::ExtUIOp::create(builder, builder.getI16Type(), inputs.back());
  assemble(builder,
           fmt::format("@$0 st.global{} [$1+{}], {};", accessSuffix(type, count), address.bytes,
                       operandList(2, count)),
           {}, inputs, {});
}

void copyIf(Builder &builder, Value condition, Value shared, Value global, int bytes) {
  Value ignores = Int(builder, condition).equals(0);
  Value address = LLVM::PtrToIntOp::create(builder, builder.getI32Type(), shared);
  assemble(builder, fmt::format("cp.async.ca.shared.global [$0], [$1], {}, $2;", bytes), {},
           {address, global, ignores}, {});
}

Value compareAndSwapIf(Builder &builder, Value condition, Value address, Value expected,
                       Value wanted) {
  Type type = expected.getType();
  std::string text = fmt::format("@$1 atom.global.cas{} $0, [$2], $3, $4;", accessSuffix(type, 1));
  return assemble(builder, text, type, {condition, address, expected, wanted}, expected).front();
}

void reportIf(Builder &builder, Value condition, Value record, Value check, Value value) {
  assemble(builder,
           "{ .reg .b64 earlier; .reg .pred p; mov.b64 earlier, 1; "
           "@$0 ld.volatile.global.b64 earlier, [$1]; setp.eq.b64 p, earlier, 0; "
           "@p st.volatile.global.v2.b64 [$1], {$2, $3}; }",
           {}, {condition, record, check, value}, {});
}

} // namespace warpsmith::lower::ptx
