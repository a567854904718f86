// Gives every entry a name that is readable, unique, free of spaces, and as short as can be, so
// that it survives moving the kernel to another file.

#pragma once

#include "compiler/spills/Source.h"

namespace warpsmith::spills {

/// Fills each source's `names`. An entry goes by its demangled name. Overloads add their
/// parameters, and a name that several origins use gets its origin in front: `attention/softmax`.
void nameEntries(std::span<Source> sources);

/// `name` without its origin.
std::string_view bareName(std::string_view name);

/// `name` with less and less of its origin: `a/b/k` gives `b/k` and `k`.
std::vector<std::string_view> shorterNames(std::string_view name);

} // namespace warpsmith::spills
