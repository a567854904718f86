// Writes a bundle folder, whole or not at all. The same contents give the same bytes.

#pragma once

#include "runtime/Manifest.h"

#include <filesystem>

namespace warpsmith::bundle {

struct KernelCode {
  std::string ptx, cubin;
};

struct BundleContents {
  /// The kernels' digests and the weights' checksums are filled in on writing.
  runtime::Manifest manifest;
  /// `code[t][k]` belongs to `manifest.targets[t].kernels[k]`.
  std::vector<std::vector<KernelCode>> code;
  /// `weights[w]` is the data of `manifest.weights[w]`. It is streamed to the file, not copied.
  std::vector<std::span<const std::byte>> weights;
};

/// Refuses a destination that exists and is neither a bundle nor an empty folder, or that holds any
/// of `inputs`, the files that the compile reads. Call it before compiling, to fail early.
/// `writeBundle` repeats the check, but without `inputs`.
void checkDestination(const std::filesystem::path &destination,
                      std::span<const std::filesystem::path> inputs = {});

/// Validates the manifest and writes the bundle, replacing an earlier one. Returns the manifest as
/// it was written.
runtime::Manifest writeBundle(BundleContents contents, const std::filesystem::path &destination);

} // namespace warpsmith::bundle
