// All that decides what a bundle computes, other than its kernels' code: its interface, weights and
// launch plans, in words that do not depend on how the manifest numbers things.

#pragma once

#include "runtime/Manifest.h"

#include <filesystem>

namespace warpsmith::spills {

enum class Section { Interface, Weights, Plan };

/// A symbol, tensor, constraint, weight, workspace or operation.
struct Part {
  /// Such as "shape" and "[batch, 64]", or "variant 2 step 1 grid" and "[132, 1, 1]".
  std::vector<std::pair<std::string, std::string>> fields;
  /// The kernels that it launches or that read it, as (target, name).
  std::set<std::pair<std::string, std::string>> kernels;
};

struct PartName {
  Section section;
  /// Only a plan's parts have one.
  std::string target;
  std::string name;

  auto operator<=>(const PartName &) const = default;
};

struct Outline {
  /// `weights` has the data of each of the manifest's weights.
  Outline(std::filesystem::path path, const runtime::Manifest &manifest,
          std::span<const std::span<const std::byte>> weights);

  /// The path of the bundle, or of the model that would compile to it.
  std::filesystem::path path;
  std::map<PartName, Part> parts;
};

} // namespace warpsmith::spills
