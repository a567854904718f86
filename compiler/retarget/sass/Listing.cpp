#include "compiler/retarget/sass/Listing.h"

#include "support/Error.h"
#include "support/Text.h"

#include <utility>

namespace warpsmith::sass {

std::string Instruction::describe() const {
  return fmt::format("SASS 0x{} `{}`", address, replaceAll(std::string(text), "`", ""));
}

/// Reads "/*01a0*/ @P0 IADD3 R0, R1.reuse, 0x1, RZ ;".
static Instruction readInstruction(std::string_view line) {
  Instruction instruction{.address = before(line.substr(2), "*/"),
                          .text = trim(before(after(line, "*/"), ";"))};
  std::string_view rest = instruction.text;
  if (rest.starts_with('@')) {
    instruction.guard = before(rest.substr(1), " ");
    rest = trim(after(rest, " "));
  }
  instruction.words = split(before(rest, " "), ".");
  if (instruction.words.empty() || !line.ends_with(';'))
    refuse("nvdisasm printed '{}', which is no instruction", line);
  for (std::string_view operand : split(after(rest, " "), ","))
    instruction.operands.push_back(replaceAll(std::string(trim(operand)), ".reuse", ""));
  return instruction;
}

std::vector<Instruction> readListing(std::string_view listing, std::string_view entry) {
  std::vector<Instruction> instructions;
  std::vector<std::string_view> labels;
  for (std::string_view line : split(after(listing, fmt::format("\n.text.{}:", entry)), "\n")) {
    line = trim(line);
    if (line.starts_with(".section") || line.starts_with("//---"))
      break;
    if (line.starts_with("/*"))
      instructions.emplace_back(readInstruction(line)).labels = std::exchange(labels, {});
    else if (line.ends_with(':'))
      labels.push_back(line.substr(0, line.size() - 1));
    else if (!line.empty() && !line.starts_with('.') && !line.starts_with("//"))
      refuse("nvdisasm printed '{}', which is no instruction", line);
  }
  if (instructions.empty())
    refuse("nvdisasm printed no code for '{}'", entry);
  return instructions;
}

} // namespace warpsmith::sass
