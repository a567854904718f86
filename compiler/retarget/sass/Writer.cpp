#include "compiler/retarget/sass/Writer.h"

#include "support/Error.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <bit>

namespace warpsmith::sass {

std::optional<uint32_t> parseImmediate(std::string_view text) {
  bool isNegative = text.starts_with('-');
  text.remove_prefix(isNegative);
  uint32_t value = 0;
  const char *end = text.data() + text.size();
  if (!text.starts_with("0x"))
    return std::nullopt;
  auto parsed = std::from_chars(text.data() + 2, end, value, 16);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    return std::nullopt;
  return isNegative ? -value : value;
}

Writer::Writer(const Instruction &instruction, const Signature &signature)
    : instruction(instruction), signature(signature),
      modifiers(instruction.words.begin() + 1, instruction.words.end()),
      operands(instruction.operands.begin(), instruction.operands.end()) {}

std::string Writer::write(Rule rule) && {
  for (std::string_view text : instruction.labels)
    if (text.starts_with(".L_"))
      line += labelOf(text) + ": ";
  if (instruction.guard == "!PT" || instruction.guard == "!UPT")
    return line + "\n";
  if (!rule)
    unknown();
  // The instruction may overwrite its own guard.
  if (!instruction.guard.empty())
    always("mov.pred", {"%guard", predicateOf(instruction.guard)});
  rule(*this);
  if (!modifiers.empty() || taken != operands.size())
    unknown();
  return line + "\n";
}

void Writer::unknown() const {
  refuse("{} has a form that is not known; give the kernel's PTX if there is any",
         instruction.describe());
}

bool Writer::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::string_view Writer::takeOneOf(Words choices) {
  const auto *found = std::ranges::find_if(choices, [&](auto choice) { return take(choice); });
  return found == choices.end() ? "" : *found;
}

std::string_view Writer::expectOneOf(Words choices) {
  std::string_view choice = takeOneOf(choices);
  if (choice.empty())
    unknown();
  return choice;
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

std::string_view Writer::peek(size_t ahead) const {
  return taken + ahead < operands.size() ? operands[taken + ahead] : "";
}

bool Writer::isAtPredicate() const { return peek().starts_with('P') || peek().starts_with("UP"); }

std::string_view Writer::next() {
  if (taken == operands.size())
    unknown();
  return operands[taken++];
}

bool Writer::accept(std::string_view text) {
  bool matches = peek() == text;
  taken += matches;
  return matches;
}

void Writer::expect(Words spellings) {
  if (!std::ranges::count(spellings, next()))
    unknown();
}

bool Writer::takeSign(char sign) {
  if (!peek().starts_with(sign) || parseImmediate(peek()))
    return false;
  operands[taken].remove_prefix(1);
  return true;
}

bool Writer::takeSuffix(std::string_view suffix) {
  if (!peek().ends_with(suffix))
    return false;
  operands[taken].remove_suffix(suffix.size());
  return true;
}

Names Writer::registersOf(std::string_view operand, int count, std::string_view zero) {
  bool isUniform = operand.starts_with('U');
  std::string_view rest = operand.substr(isUniform);
  if (rest == "RZ")
    return Names(count, Name(zero));
  std::optional<int64_t> first = rest.starts_with('R') ? parseCount(rest.substr(1)) : std::nullopt;
  if (!first || *first > (isUniform ? 63 : 255) - count)
    unknown();
  Names names;
  for (int index = 0; index < count; ++index)
    names.push_back(fmt::format("%{}R{}", isUniform ? "U" : "", *first + index));
  return names;
}

Names Writer::sources(int count) { return registersOf(next(), count, "%RZ"); }
Names Writer::results(int count) { return registersOf(next(), count, "%sink"); }

Name Writer::constant(std::string_view operand, std::string_view type, uint32_t offset) {
  // The driver puts these at the start of bank 0.
  constexpr const char *launch[] = {"%ntid.x",   "%ntid.y",   "%ntid.z",
                                    "%nctaid.x", "%nctaid.y", "%nctaid.z"};
  constexpr uint32_t stackTop = 0x28, descriptor = 0x118;
  constexpr std::string_view bank = "c[0x0][";
  std::optional<uint32_t> start;
  if (operand.starts_with(bank) && operand.ends_with(']'))
    start = parseImmediate(operand.substr(bank.size(), operand.size() - bank.size() - 1));
  if (!start)
    unknown();
  uint64_t at = uint64_t{*start} + offset, bytes = *parseCount(type.substr(1)) / 8;
  for (const binary::Parameter &parameter : signature.parameters)
    if (at >= parameter.offset && at + bytes <= uint64_t{parameter.offset} + parameter.size)
      return compute(fmt::format("ld.param.{}", type),
                     {fmt::format("[parameter{}+{}]", &parameter - signature.parameters.data(),
                                  at - parameter.offset)});
  if (bytes != 4 || at % 4 != 0)
    unknown();
  if (at / 4 < std::size(launch))
    return compute("mov.u32", {launch[at / 4]});
  if (at == stackTop)
    return compute("mov.u32", {fmt::to_string(signature.frameBytes)});
  // It only says how global accesses are cached.
  if (at != descriptor && at != descriptor + 4)
    unknown();
  return "%RZ";
}

Name Writer::wordOf(std::string_view operand) {
  if (std::optional<uint32_t> value = parseImmediate(operand))
    return compute("mov.b32", {fmt::format("{:#x}", *value)});
  return operand.starts_with("c[") ? constant(operand) : registersOf(operand, 1, "%RZ").front();
}

Name Writer::pairOf(std::string_view operand) {
  Names words = operand.starts_with("c[") ? Names{constant(operand), constant(operand, "b32", 4)}
                                          : registersOf(operand, 2, "%RZ");
  return join(words[0], words[1]);
}

Name Writer::word() { return wordOf(next()); }
Name Writer::pair() { return pairOf(next()); }

Name Writer::integer() {
  if (takeSign('-'))
    return compute("neg.s32", {word()});
  return takeSign('~') ? compute("not.b32", {word()}) : word();
}

double Writer::number() {
  std::string_view text = next();
  text.remove_prefix(text.starts_with('+'));
  double value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(value))
    unknown();
  return value;
}

Name Writer::real() {
  if (peek().find_first_of("Rc") == std::string_view::npos)
    return compute("mov.b32", {fmt::format("0f{:08X}",
                                           std::bit_cast<uint32_t>(static_cast<float>(number())))});
  if (takeSign('-'))
    return compute("neg.f32", {real()});
  if (!takeSign('|'))
    return word();
  if (!takeSuffix("|"))
    unknown();
  return compute("abs.f32", {word()});
}

Name Writer::predicateOf(std::string_view operand) {
  bool isNegated = operand.starts_with('!');
  std::string_view name = operand.substr(isNegated), rest = name.substr(name.starts_with('U'));
  if (rest.size() != 2 || rest[0] != 'P' || !contains("0123456T", rest.substr(1)))
    unknown();
  Name predicate = rest == "PT" ? "%PT" : fmt::format("%{}", name);
  return isNegated ? test("not.pred", {predicate}) : predicate;
}

Name Writer::predicate() { return predicateOf(next()); }

Name Writer::resultPredicate() {
  if (!isAtPredicate())
    unknown();
  Name name = predicate();
  return name == "%PT" ? "%unused" : name;
}

uint32_t Writer::immediate() {
  std::optional<uint32_t> value = parseImmediate(next());
  if (!value)
    unknown();
  return *value;
}

Name Writer::labelOf(std::string_view text) const {
  auto isInLabel = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  if (!text.starts_with(".L_") || !std::ranges::all_of(text.substr(1), isInLabel))
    unknown();
  return fmt::format("${}", text.substr(1));
}

Name Writer::label() { return labelOf(trim(next(), "`()")); }

//===----------------------------------------------------------------------===//
// Statements
//===----------------------------------------------------------------------===//

Name Writer::list(const Names &members) { return fmt::format("{{{}}}", fmt::join(members, ", ")); }

Name Writer::temporary(char kind) {
  if (temporaries == mostTemporaries)
    unknown();
  return fmt::format("%{}{}", kind, temporaries++);
}

Name Writer::into(char kind, std::string_view opcode, const Names &sources) {
  Names all{temporary(kind)};
  all.insert(all.end(), sources.begin(), sources.end());
  always(opcode, all);
  return all.front();
}

Names Writer::halve(const Name &wide) {
  Names words{temporary('t'), temporary('t')};
  always("mov.b64", {list(words), wide});
  return words;
}

void Writer::always(std::string_view opcode, const Names &all) {
  line += fmt::format("{} {}; ", opcode, fmt::join(all, ", "));
}

void Writer::effect(std::string_view opcode, const Names &all) {
  if (!instruction.guard.empty())
    line += "@%guard ";
  always(opcode, all);
}

} // namespace warpsmith::sass
