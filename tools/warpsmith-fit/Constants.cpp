#include "tools/warpsmith-fit/Constants.h"

#include "support/Error.h"
#include "support/Files.h"

#include <fmt/format.h>

namespace warpsmith::fit {

double Constants::valueOf(double written, const std::source_location &place) {
  auto [entry, isNew] =
      numbers.try_emplace({place.line(), place.column(), place.file_name()}, all.size());
  if (isNew)
    all.push_back({place, written});
  return all[entry->second].value();
}

/// Three digits, and no exponent.
static std::string spell(double value) {
  return fmt::format("{}", std::stod(fmt::format("{:.3g}", value)));
}

static void rewrite(std::string &source, const Constant &constant) {
  constexpr std::string_view call = "fitted(";
  size_t line = 0;
  for (unsigned number = 1; number < constant.place.line(); ++number)
    line = source.find('\n', line) + 1;
  // Compilers differ in which part of a call gives its column.
  size_t start = source.rfind(call, line + constant.place.column() - 1);
  if (start == std::string::npos || start < line ||
      std::strtod(&source[start + call.size()], nullptr) != constant.written)
    refuse("{}:{} has changed since it was built", constant.place.file_name(),
           constant.place.line());
  start += call.size();
  source.replace(start, source.find(')', start) - start, spell(constant.value()));
}

void Constants::rewriteSources() const {
  std::map<std::string, std::string> sources;
  // From the last place to the first, so that no edit moves one that is still to come.
  for (auto entry = numbers.rbegin(); entry != numbers.rend(); ++entry) {
    const Constant &constant = all[entry->second];
    auto [source, isNew] = sources.try_emplace(constant.place.file_name());
    if (isNew)
      source->second = readFile(source->first);
    rewrite(source->second, constant);
  }
  for (const auto &[path, text] : sources)
    writeFileAtomically(path, text);
}

} // namespace warpsmith::fit
