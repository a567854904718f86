#include "simulator/machine/Kernel.h"

#include <cctype>

namespace warpsmith::sim {

std::string Kernel::locate(const ptx::Statement &statement) {
  std::string text;
  for (unsigned char c : statement.text)
    if (!std::isspace(c) || !text.ends_with(' '))
      text += std::isspace(c) ? ' ' : c;
  // The middle of a long statement is a list of registers.
  constexpr size_t keptAtEachEnd = 70;
  if (text.size() > 2 * keptAtEachEnd + 5)
    text.replace(keptAtEachEnd, text.size() - 2 * keptAtEachEnd, " ... ");
  return "PTX line " + std::to_string(statement.line) + " `" + text + "`";
}

} // namespace warpsmith::sim
