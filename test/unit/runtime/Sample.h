// A hand-made bundle that uses every part of the format.

#pragma once

#include "compiler/bundle/BundleWriter.h"

namespace warpsmith::runtime {

/// Inputs `cache` f16 [past + seq, 8] and `x` f16 [seq, 8], the latter with any row stride. Output
/// `y` f16 [seq, 8], which may share with `x`. The operation `first` runs the kernel `small` up to
/// seq = 4, and above that clears and runs `large` on a tensor map. Then `second` runs `small`.
/// A kernel's code is its kind and target, as text.
bundle::BundleContents sampleBundle(const std::vector<std::string> &targets = {"sm_90a"});

} // namespace warpsmith::runtime
