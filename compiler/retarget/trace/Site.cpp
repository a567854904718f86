#include "compiler/retarget/trace/Site.h"

#include "simulator/ptx/Literal.h"
#include "support/Text.h"

namespace warpsmith::retarget {

using Kind = sim::ptx::Operand::Kind;

Value Execution::read(const Operand &operand, int lane) const {
  if (operand.kind == Operand::Kind::Literal)
    return {operand.literal};
  if (operand.kind != Operand::Kind::Register)
    return Value::ofUnknown(terms.unknown("mixes data with an address or a special register"));

  Value value{readBits(warp, operand.slot, operand.halvesOfBits(), lane) ^ operand.isNegated};
  const RegisterTags &held = tags.registers[operand.tags];
  if (!(held.dataLanes >> lane & 1))
    return value;
  for (int half = 0; half < operand.halves; ++half)
    value.tags[half] = held.halves[half][lane];
  if (operand.isNegated)
    value.tags[0] = tagOf(terms.apply(Op::Not, termOf(value.tags[0])));
  return value;
}

void Execution::requirePlain(const Operand &operand, sim::Mask lanes, std::string_view role) const {
  warp.forEach(lanes & dataLanes(operand), [&](int lane) {
    for (Tag tag : read(operand, lane).tags)
      if (tag && terms.is(termOf(tag), Op::Unknown))
        sim::undefined("its {} is not accounted for: {}", role, terms.explain(termOf(tag)));
    sim::undefined("its {} depends on the data in a tensor", role);
  });
}

Operand TracingBuilder::describeRegister(const sim::ptx::Operand &operand) {
  sim::Type type = module.registers[operand.index].type;
  sim::Slot slot = slotOf(operand.index, /*overwrites=*/false);
  bool isPredicate = type == sim::Type::Pred;
  return {.kind = Operand::Kind::Register,
          .halves = std::max(sim::bitsOf(type) / 16, 1),
          .isPredicate = isPredicate,
          .isNegated = isPredicate && operand.negated,
          .slot = slot,
          .tags = tagsOfSlot.try_emplace(slot, tagsOfSlot.size()).first->second};
}

Site::Site(sim::Decoder &decoder) : decoder(decoder), name(decoder.name) {
  std::vector<std::string_view> words = split(decoder.statement.opcode, ".");
  for (std::string_view word : std::span(words).subspan(1)) {
    if (std::optional<sim::Type> type = sim::findType(word))
      types.push_back(*type);
    else
      modifiers.push_back(word);
  }
}

bool Site::hasOnly(sim::Decoder::Names allowed) const {
  return std::ranges::all_of(
      modifiers, [&](std::string_view modifier) { return std::ranges::count(allowed, modifier); });
}

sim::Space Site::space() const {
  for (std::string_view modifier : modifiers)
    if (std::optional<sim::Space> space = sim::findSpace(modifier))
      return *space;
  return sim::Space::Generic;
}

static bool isAlikeInAllBlocks(std::string_view special) {
  std::string_view stem = before(special, ".");
  return stem == "%tid" || stem == "%ntid" || stem == "%nctaid" || stem == "%laneid" ||
         stem.starts_with("%lanemask");
}

Operand Site::describe(const sim::ptx::Operand &operand) const {
  switch (operand.kind) {
  case Kind::Register:
    return static_cast<TracingBuilder &>(decoder.builder).describeRegister(operand);
  case Kind::Integer:
    if (std::ranges::count(types, sim::Type::Pred))
      return {.kind = Operand::Kind::Literal, .literal = operand.value != 0};
    [[fallthrough]];
  case Kind::Float32:
  case Kind::Float64:
    return {.kind = Operand::Kind::Literal,
            .literal = literalBits(operand, types.empty() ? sim::Type::B32 : types.back())};
  case Kind::Name:
    return {.kind = Operand::Kind::Special, .isBlockIndex = !isAlikeInAllBlocks(operand.name)};
  default:
    return {operand.kind == Kind::Sink ? Operand::Kind::Sink : Operand::Kind::Special};
  }
}

Operands Site::operands(size_t index) const {
  Operands described;
  for (const sim::ptx::Operand &element : decoder.elements(index))
    described.push_back(describe(element));
  return described;
}

Operands Site::operandsFrom(size_t first) const {
  Operands described;
  for (size_t index = first; index < decoder.operandCount(); ++index)
    described.append(operands(index));
  return described;
}

Operand Site::addressBase(size_t index) const {
  return describe(decoder.operand(index).elements.front());
}

std::optional<ElementType> floatTypeOf(sim::Type type) {
  if (type == sim::Type::F32)
    return ElementType::F32;
  if (sim::elementOf(type) == sim::Type::F16)
    return ElementType::F16;
  if (sim::elementOf(type) == sim::Type::BF16)
    return ElementType::BF16;
  return std::nullopt;
}

} // namespace warpsmith::retarget
