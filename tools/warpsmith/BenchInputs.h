// Inputs for timing a bundle when the user has none.

#pragma once

#include "runtime/Manifest.h"
#include "support/HostTensor.h"

namespace warpsmith::cli {

/// `dims` are `NAME=N`. Floats are random, masks hide nothing, other integers count along their
/// rows, and a cache whose length is an input is full.
std::vector<HostTensor> makeBenchInputs(const runtime::Manifest &manifest,
                                        std::span<const std::string> dims);

} // namespace warpsmith::cli
