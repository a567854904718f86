// Gives every kernel a name that is readable, unique and free of spaces, and that holds across
// architectures, edits, and moves to another file.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// Sets the kernel's signature, and the name that it has unless another kernel has it too.
void startName(Measurement &kernel);

/// Makes the names unique in each survey, and sorts by them. Overloads add their parameters. A name
/// that several origins use gets its origin in front: `attention/softmax`. Kernels that still
/// collide are numbered: `each<f::lambda(int)>~2`.
void nameKernels(std::span<Survey> surveys);

/// `name` without its number.
std::string_view unnumbered(std::string_view name);

/// `name` without its origin or its number.
std::string_view bareName(std::string_view name);

/// `name` with less and less of its origin: `a/b/k` gives `b/k` and `k`.
std::vector<std::string_view> shorterNames(std::string_view name);

} // namespace warpsmith::spills
