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

/// Whether one name is the other with more of its origin in front.
bool differOnlyInOrigin(std::string_view first, std::string_view second);

} // namespace warpsmith::spills
