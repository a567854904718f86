// Inputs for timing a bundle when the user has none.

#pragma once

#include "runtime/Model.h"
#include "support/HostTensor.h"

namespace warpsmith::cli {

/// `dims` are `NAME=N`. Floats are random, masks hide nothing, other integers count along their
/// rows, and a cache whose length is an input is full.
std::vector<HostTensor> makeBenchInputs(const runtime::Manifest &manifest,
                                        std::span<const std::string> dims);

/// After a fault on those inputs: keeps each one that counts within a range that runs, and says so.
/// False if not even zeros run. A bundle does not state the sizes of the tables that it indexes.
bool narrowIntegers(const runtime::Model &model, std::span<HostTensor> inputs);

} // namespace warpsmith::cli
