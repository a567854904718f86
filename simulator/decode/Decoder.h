// Decodes one statement. An instruction family takes the modifiers it understands and emits steps;
// a modifier that none takes makes the statement unknown.

#pragma once

#include "simulator/Fault.h"
#include "simulator/decode/KernelBuilder.h"
#include "simulator/machine/Warp.h"

#include <cfenv>

namespace warpsmith::sim {

/// A step that computes its result from the same lane of its sources. See Lanewise.h.
struct Operation {
  Handler run;
  Width result;
};

enum class Rounding {
  Nearest = FE_TONEAREST,
  Zero = FE_TOWARDZERO,
  Down = FE_DOWNWARD,
  Up = FE_UPWARD
};

/// A decoded `[base + offset]`.
struct Address {
  Space space;
  Slot base;
  bool isWide;
  int64_t offset;

  uint64_t at(const Warp &warp, int lane) const {
    return isWide ? warp.get<uint64_t>(base, lane) + offset
                  : static_cast<uint32_t>(warp.get<uint32_t>(base, lane) + offset);
  }
};

class Decoder {
public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(KernelBuilder &builder, const ptx::Statement &statement);
  void decode();

  // Modifiers, without their dots.

  /// The opcode's first word.
  std::string_view name;
  bool has(std::string_view modifier) const { return std::ranges::count(modifiers, modifier); }
  bool take(std::string_view modifier);
  /// The position in `choices` of the one that is present.
  std::optional<int> takeOneOf(Names choices);
  int expectOneOf(Names choices);
  void ignore(Names modifiers);
  /// The rest of the first modifier that starts with `prefix`.
  std::optional<std::string_view> takePrefixed(std::string_view prefix);
  /// Takes the leftmost remaining type modifier.
  Type takeType();
  Space takeSpace();
  /// `.rn` and its kin, followed by `suffix`.
  std::optional<Rounding> takeRounding(std::string_view suffix = "");
  /// Memory orders and scopes, which mean nothing where one thread runs at a time.
  void ignoreOrdering();
  void ignoreCacheHints();

  void require(Feature feature) const;
  /// For instructions that have no entry in the feature table.
  void requireCapability(int number) const;
  [[noreturn]] void unknown() const;
  [[noreturn]] void malformed(std::string_view why) const;

  // Operands.

  size_t operandCount() const { return statement.operands.size(); }
  const ptx::Operand &operand(size_t index) const;
  /// The members of a list, or the operand alone.
  std::span<const ptx::Operand> elements(size_t index) const;
  std::span<const ptx::Operand> elements(size_t index, size_t count) const;
  int64_t literal(size_t index) const;
  Width widthOfOperand(const ptx::Operand &operand, Type type) const;

  Slot source(const ptx::Operand &operand, Type type);
  Slot source(size_t index, Type type) { return source(operand(index), type); }
  std::vector<Slot> sourceWords(size_t index, size_t count);
  Address address(size_t index, Space space);
  /// For steps that write a register themselves. Take all sources first.
  Slot destination(const ptx::Operand &operand, Width width);
  std::vector<Slot> destinationWords(size_t index, size_t count);
  /// Copies `value` to the operand. It must not be used afterwards.
  void assign(const ptx::Operand &operand, Slot value, Type type);
  void assign(size_t index, Slot value, Type type) { assign(operand(index), value, type); }

  // Steps.

  Slot word(uint32_t value) { return builder.constant(value, Width::Word); }
  Slot compute(Operation operation, std::initializer_list<Slot> sources,
               Rounding rounding = Rounding::Nearest);
  Instruction &emit(Handler handler);
  /// A step that calls `action(warp, lanes)`.
  template <typename Action>
  void emitAction(Action action) {
    emit([](Warp &warp, const Instruction &instruction, Mask lanes) {
      (*static_cast<const Action *>(instruction.closure))(warp, lanes);
    }).closure = keep(std::move(action));
  }
  /// A step that calls `action(warp, lane)` for each lane in turn.
  template <typename Action>
  void emitPerLane(Action action) {
    emitAction([action = std::move(action)](Warp &warp, Mask lanes) {
      warp.forEach(lanes, [&](int lane) { action(warp, lane); });
    });
  }

  KernelBuilder &builder;
  const ptx::Statement &statement;

private:
  template <typename T>
  const void *keep(T value) {
    return builder.kernel.closures.emplace_back(std::make_shared<T>(std::move(value))).get();
  }
  template <typename T>
  std::optional<T> takeFirst(std::optional<T> (*find)(std::string_view));
  Slot readRegister(const ptx::Operand &operand, Type type);

  std::vector<std::string_view> modifiers;
  Slot guard = 0;
  /// The step that `compute` emitted last, which `assign` may redirect instead of copying.
  std::optional<size_t> lastComputed;
};

} // namespace warpsmith::sim
