#include "simulator/ptx/Syntax.h"

#include <algorithm>
#include <cctype>

namespace warpsmith::sim::ptx {

std::string Statement::describe() const {
  std::string brief;
  for (unsigned char c : text)
    if (!std::isspace(c) || !brief.ends_with(' '))
      brief += std::isspace(c) ? ' ' : c;
  // The middle of a long statement is a list of registers.
  constexpr size_t keptAtEachEnd = 70;
  if (brief.size() > 2 * keptAtEachEnd + 5)
    brief.replace(keptAtEachEnd, brief.size() - 2 * keptAtEachEnd, " ... ");
  return "PTX line " + std::to_string(line) + " `" + brief + "`";
}

const Function *Module::findFunction(std::string_view name) const {
  auto found = std::ranges::find(functions, name, &Function::name);
  return found == functions.end() ? nullptr : &*found;
}

} // namespace warpsmith::sim::ptx
