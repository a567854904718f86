// Which parts of the interfaces, weights and launch plans differ between two builds.

#pragma once

#include "compiler/spills/Outline.h"
#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

enum class ChangeKind { Added, Removed, Changed };

/// One side of a diff.
struct Build {
  /// As the user gave it.
  std::filesystem::path path;
  std::span<const Survey> surveys;
  /// The outlines of the models and bundles at or below `path`.
  std::span<const Outline> outlines;
};

struct PartChange {
  struct Field {
    std::string name;
    /// Nothing where that side lacks the field.
    std::optional<std::string> before, after;
  };

  ChangeKind kind;
  /// Below the build's folder; empty where each side is one bundle.
  std::string bundle;
  PartName part;
  std::vector<Field> fields;
  /// The new build's kernels that the change affects, by their names in the surveys.
  std::set<std::string> kernels;
};

/// Covers the targets that both sides' surveys have. Empty if a side is only PTX.
std::vector<PartChange> diffOutlines(const Build &before, const Build &after);

} // namespace warpsmith::spills
