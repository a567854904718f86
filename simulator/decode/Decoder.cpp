#include "simulator/decode/Decoder.h"

#include "simulator/decode/Lanewise.h"
#include "simulator/ptx/Literal.h"

namespace warpsmith::sim {

using Kind = ptx::Operand::Kind;

Decoder::Decoder(KernelBuilder &builder, const ptx::Statement &statement)
    : builder(builder), statement(statement) {
  std::string_view rest = statement.opcode.substr(statement.opcode.starts_with('.'));
  for (size_t dot = rest.find('.'); dot != rest.npos; dot = rest.find('.')) {
    modifiers.push_back(rest.substr(0, dot));
    rest.remove_prefix(dot + 1);
  }
  modifiers.push_back(rest);
  name = modifiers.front();
  modifiers.erase(modifiers.begin());
}

void Decoder::decode() {
  if (statement.guard) {
    ptx::Operand predicate = *statement.guard;
    predicate.negated = false;
    guard = source(predicate, Type::Pred);
  }
  Family family = builder.instructions.findFamily(name);
  if (!family)
    unknown();
  family(*this);
  if (!modifiers.empty())
    malformed(fmt::format("the simulator does not know the modifier .{} of {}", modifiers.front(),
                          statement.opcode));
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::optional<int> Decoder::takeOneOf(Names choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return std::nullopt;
}

int Decoder::expectOneOf(Names choices) {
  if (std::optional<int> choice = takeOneOf(choices))
    return *choice;
  unknown();
}

void Decoder::ignore(Names ignored) {
  for (std::string_view modifier : ignored)
    take(modifier);
}

std::optional<std::string_view> Decoder::takePrefixed(std::string_view prefix) {
  for (std::string_view modifier : modifiers)
    if (modifier.starts_with(prefix)) {
      take(modifier);
      return modifier.substr(prefix.size());
    }
  return std::nullopt;
}

template <typename T>
std::optional<T> Decoder::takeFirst(std::optional<T> (*find)(std::string_view)) {
  for (std::string_view modifier : modifiers)
    if (std::optional<T> found = find(modifier)) {
      take(modifier);
      return found;
    }
  return std::nullopt;
}

Type Decoder::takeType() {
  if (std::optional<Type> type = takeFirst(findType))
    return *type;
  unknown();
}

Space Decoder::takeSpace() {
  Space space = takeFirst(findSpace).value_or(Space::Generic);
  if (space == Space::SharedCluster)
    require(Feature::Clusters);
  return space;
}

std::optional<Rounding> Decoder::takeRounding(std::string_view suffix) {
  static constexpr std::pair<std::string_view, Rounding> roundings[] = {{"rn", Rounding::Nearest},
                                                                        {"rz", Rounding::Zero},
                                                                        {"rm", Rounding::Down},
                                                                        {"rp", Rounding::Up}};
  for (auto [stem, rounding] : roundings)
    if (take(std::string(stem).append(suffix)))
      return rounding;
  return std::nullopt;
}

void Decoder::ignoreOrdering() {
  ignore(
      {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "cta", "gpu", "sys"});
  if (take("cluster"))
    require(Feature::Clusters);
}

void Decoder::ignoreCacheHints() {
  std::erase_if(modifiers, [](std::string_view modifier) {
    return modifier.starts_with("L1::") || modifier.starts_with("L2::");
  });
}

void Decoder::require(Feature feature) const {
  if (!builder.target.has(feature))
    malformed(whyLacks(builder.target, feature));
}

void Decoder::requireCapability(int number) const {
  if (builder.target.capability.number() < number)
    malformed(fmt::format("{} needs sm_{} or later, not {}", statement.opcode, number,
                          builder.target.name));
}

void Decoder::unknown() const {
  malformed(fmt::format("the simulator does not know the instruction {}", statement.opcode));
}

void Decoder::malformed(std::string_view why) const {
  fault(CUDA_ERROR_INVALID_PTX, "{}: {}", statement.describe(), why);
}

const ptx::Operand &Decoder::operand(size_t index) const {
  if (index >= operandCount())
    malformed("too few operands");
  return statement.operands[index];
}

std::span<const ptx::Operand> Decoder::elements(size_t index) const {
  const ptx::Operand &list = operand(index);
  return list.kind == Kind::List ? std::span(list.elements) : std::span(&list, 1);
}

std::span<const ptx::Operand> Decoder::elements(size_t index, size_t count) const {
  if (elements(index).size() != count)
    malformed(fmt::format("operand {} must have {} elements", index + 1, count));
  return elements(index);
}

int64_t Decoder::literal(size_t index) const {
  if (operand(index).kind != Kind::Integer)
    malformed(fmt::format("operand {} must be an integer", index + 1));
  return operand(index).value;
}

Width Decoder::widthOfOperand(const ptx::Operand &operand, Type type) const {
  return widthOf(operand.kind == Kind::Register ? builder.module.registers[operand.index].type
                                                : type);
}

Slot Decoder::readRegister(const ptx::Operand &operand, Type type) {
  if (std::optional<unsigned> accumulator = builder.accumulatorIndex(operand.index))
    emitAction([index = *accumulator, name = operand.name](Warp &warp, Mask) {
      if (warp.accumulatorReadyAt[index] > warp.awaitedWgmmaGroups)
        undefined("{} is read before a wgmma.wait_group has completed the wgmma that writes it",
                  name);
    });
  Slot slot = builder.slotOf(operand.index, /*overwrites=*/false);
  Width actual = widthOfOperand(operand, type), wanted = widthOf(type);
  if (actual == Width::DoubleWord && wanted == Width::Word)
    return compute(cast<uint32_t, uint64_t>, {slot});
  if (actual != wanted)
    malformed(fmt::format("{} has the wrong size", operand.name));
  return operand.negated ? compute(logicalNot, {slot}) : slot;
}

Slot Decoder::source(const ptx::Operand &operand, Type type) {
  switch (operand.kind) {
  case Kind::Register:
    return readRegister(operand, type);
  case Kind::Integer:
  case Kind::Float32:
  case Kind::Float64:
    return builder.constant(ptx::literalBits(operand, type), widthOf(type));
  case Kind::Variable:
    return builder.constant(builder.placementOf(operand.index).address + operand.value,
                            widthOf(type));
  case Kind::Name:
    return builder.instructions.readSpecialRegister(*this, operand.name, type);
  default:
    malformed("expected a value");
  }
}

std::vector<Slot> Decoder::sourceWords(size_t index, size_t count) {
  std::vector<Slot> slots;
  for (const ptx::Operand &element : elements(index, count))
    slots.push_back(source(element, Type::B32));
  return slots;
}

Address Decoder::address(size_t index, Space space) {
  const ptx::Operand &brackets = operand(index);
  if (brackets.kind != Kind::Address)
    malformed(fmt::format("operand {} must be an address", index + 1));
  const ptx::Operand &base = brackets.elements[0];
  // A variable knows its space, which for the parameter of a call is local memory.
  if (base.kind == Kind::Variable && (space == Space::Generic || space == Space::Param))
    space = builder.placementOf(base.index).space;
  bool isWide = widthOfOperand(base, Type::U64) == Width::DoubleWord;
  return {space, source(base, isWide ? Type::U64 : Type::U32), isWide, brackets.value};
}

Slot Decoder::destination(const ptx::Operand &operand, Width width) {
  if (operand.kind == Kind::Sink)
    return builder.temporary(width);
  if (operand.kind != Kind::Register)
    malformed("the destination must be a declared register");
  if (widthOf(builder.module.registers[operand.index].type) != width)
    malformed(fmt::format("{} has the wrong size", operand.name));
  if (std::optional<unsigned> accumulator = builder.accumulatorIndex(operand.index))
    emitAction([index = *accumulator](Warp &warp, Mask) { warp.accumulatorReadyAt[index] = 0; });
  return builder.slotOf(operand.index, /*overwrites=*/!statement.guard);
}

std::vector<Slot> Decoder::destinationWords(size_t index, size_t count) {
  std::vector<Slot> slots;
  for (const ptx::Operand &element : elements(index, count))
    slots.push_back(destination(element, Width::Word));
  return slots;
}

void Decoder::assign(const ptx::Operand &operand, Slot value, Type type) {
  std::vector<Instruction> &code = builder.kernel.code;
  bool canRedirect = lastComputed == code.size() - 1 && code.back().result == value;
  Width width = widthOf(type);
  if (!canRedirect)
    compute(width == Width::Predicate ? cast<bool, bool>
            : width == Width::Word    ? cast<uint32_t, uint32_t>
                                      : cast<uint64_t, uint64_t>,
            {value});
  Slot slot = destination(operand, width);
  code[*lastComputed].result = slot;
  lastComputed.reset();
}

Slot Decoder::compute(Operation operation, std::initializer_list<Slot> sources, Rounding rounding) {
  struct Rounded {
    Handler run;
    Rounding rounding;
  };
  lastComputed = builder.kernel.code.size();
  Instruction &step = emit(operation.run);
  step.result = builder.temporary(operation.result);
  std::ranges::copy(sources, step.sources.begin());
  if (rounding != Rounding::Nearest) {
    step.closure = keep(Rounded{operation.run, rounding});
    step.run = [](Warp &warp, const Instruction &instruction, Mask lanes) {
      const auto &rounded = *static_cast<const Rounded *>(instruction.closure);
      std::fesetround(static_cast<int>(rounded.rounding));
      rounded.run(warp, instruction, lanes);
      std::fesetround(FE_TONEAREST);
    };
  }
  return step.result;
}

Instruction &Decoder::emit(Handler handler) {
  bool negated = statement.guard && statement.guard->negated;
  return builder.kernel.code.emplace_back(Instruction{.run = handler,
                                                      .guard = guard,
                                                      .guardFlip = negated ? allLanes : 0,
                                                      .statement = &statement});
}

} // namespace warpsmith::sim
