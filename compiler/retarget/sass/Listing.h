// Reads the instructions of one kernel from what nvdisasm prints.

#pragma once

#include <string>
#include <vector>

namespace warpsmith::sass {

struct Instruction {
  /// "SASS 0x01a0 `@P0 BRA ...`"
  std::string describe() const;

  std::vector<std::string_view> labels;
  std::string_view address, text;
  /// Without its `@`. Empty if there is none.
  std::string_view guard;
  /// The opcode, then its modifiers.
  std::vector<std::string_view> words;
  /// Without hints such as `.reuse`.
  std::vector<std::string> operands;
};

/// The result refers to `listing`. Refuses a line of the kernel that it cannot read.
std::vector<Instruction> readListing(std::string_view listing, std::string_view entry);

} // namespace warpsmith::sass
