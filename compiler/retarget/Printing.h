// Formulas as text for the user.

#pragma once

#include "compiler/retarget/read/Fit.h"

namespace warpsmith::retarget {

/// A few lines that define every element of an output.
std::string print(const Definition &definition, std::span<const Tensor> tensors);

/// One line without coordinates, for a refusal.
std::string sketch(const Formula *formula, std::span<const Tensor> tensors);

} // namespace warpsmith::retarget
