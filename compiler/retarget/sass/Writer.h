// Writes the PTX for one instruction. Its rule takes the modifiers that it understands, and the
// operands in order; anything left over makes the form unknown.

#pragma once

#include "compiler/retarget/sass/Listing.h"
#include "compiler/retarget/sass/Translate.h"

#include <span>

namespace warpsmith::sass {

class Writer;
using Rule = void (*)(Writer &);
using RuleTable = std::span<const std::pair<std::string_view, Rule>>;

RuleTable controlRules();
RuleTable floatRules();
RuleTable integerRules();
RuleTable memoryRules();

/// A register or a literal of the PTX.
using Name = std::string;
using Names = std::vector<Name>;

class Writer {
public:
  using Words = std::initializer_list<std::string_view>;
  static constexpr int mostTemporaries = 64;

  Writer(const Instruction &instruction, const Signature &signature);
  /// One line. A null rule is refused.
  std::string write(Rule rule) &&;
  [[noreturn]] void unknown() const;

  bool take(std::string_view modifier);
  /// Empty if there is none.
  std::string_view takeOneOf(Words choices);
  std::string_view expectOneOf(Words choices);

  // Operands. Each call takes the next.

  /// Empty after the last.
  std::string_view peek(size_t ahead = 0) const;
  bool isAtPredicate() const;
  /// Takes the operand if it is spelt so.
  bool accept(std::string_view text);
  void expect(Words spellings);
  /// Takes a `-` or a `~` off the next operand.
  bool takeSign(char sign);
  /// Takes `.H0_H0` or the like off the next operand.
  bool takeSuffix(std::string_view suffix);
  std::string_view next();

  /// 32 bits from a register, a constant or the instruction.
  Name word();
  /// The same, perhaps negated or inverted.
  Name integer();
  /// An f32, perhaps negated or with its absolute value taken.
  Name real();
  /// 64 bits from two registers or constants.
  Name pair();
  Name predicate();
  uint32_t immediate();
  double number();
  /// `count` consecutive registers.
  Names sources(int count);
  Names results(int count);
  Name result() { return results(1).front(); }
  Name resultPredicate();
  Name label();
  /// `type` is that of a load, such as `u8`, and `offset` adds to the operand's.
  Name constant(std::string_view operand, std::string_view type = "b32", uint32_t offset = 0);

  Name wordOf(std::string_view operand);
  Name pairOf(std::string_view operand);

  // Statements. Temporaries are computed whatever the guard, which only the effects take.

  Name compute(std::string_view opcode, const Names &operands) {
    return into('t', opcode, operands);
  }
  Name computeWide(std::string_view opcode, const Names &operands) {
    return into('w', opcode, operands);
  }
  Name test(std::string_view opcode, const Names &operands) { return into('q', opcode, operands); }
  Name join(const Name &low, const Name &high) {
    return computeWide("mov.b64", {list({low, high})});
  }
  /// The low word, then the high one.
  Names halve(const Name &wide);
  void always(std::string_view opcode, const Names &operands);
  void effect(std::string_view opcode, const Names &operands);
  void assign(const Name &result, const Name &value) { effect("mov.b32", {result, value}); }

  static Name list(const Names &members);

private:
  Name temporary(char kind);
  Name into(char kind, std::string_view opcode, const Names &operands);
  Names registersOf(std::string_view operand, int count, std::string_view zero);
  Name predicateOf(std::string_view operand);
  Name labelOf(std::string_view text) const;

  const Instruction &instruction;
  const Signature &signature;
  std::vector<std::string_view> modifiers, operands;
  size_t taken = 0;
  int temporaries = 0;
  std::string line;
};

/// "0x1f" or "-0x8", as 32 bits.
std::optional<uint32_t> parseImmediate(std::string_view text);

} // namespace warpsmith::sass
