// Names as a person reads them and asks for them.

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpsmith::spills {

/// `name` if it fits a table's column. Otherwise as much as fits, then `@` and a hash of the whole.
std::string shortened(std::string_view name);

/// The patterns of `--kernel`. One matches any part of a name, and its `*` matches any text.
struct KernelFilter {
  /// Tries the name, its shortened form and the symbol. With no patterns, everything matches.
  bool matches(std::string_view name, std::string_view symbol = {}) const;

  std::vector<std::string> patterns;
};

} // namespace warpsmith::spills
