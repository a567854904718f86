// What differs between two builds, and how that is printed.

#pragma once

#include "compiler/spills/OutlineDiff.h"

namespace warpsmith::spills {

struct KernelChange {
  struct Figure {
    std::string_view name;
    std::string before, after;
  };

  ChangeKind kind;
  std::string target, name;
  /// For a changed kernel: whether its code differs, and the figures that moved.
  bool codeChanged = false;
  std::vector<Figure> moved;
  /// For an added kernel that spills, how much.
  std::string spills;
  /// The name as it is shown.
  std::string label;
};

struct Diff {
  /// Pairs the surveys by target, and their kernels by name.
  Diff(const Build &before, const Build &after);

  std::vector<KernelChange> changes;
  int unchanged = 0;
  std::vector<PartChange> parts;
  /// Which warnings are not known, and so not compared.
  std::vector<std::string> warningGaps;
};

std::string printText(const Diff &diff);
/// The kernels whose spills, stack or remarks moved come first.
std::string printMarkdown(const Diff &diff);
std::string printJson(const Diff &diff);
/// The kernels to test again, one name a line: the added, the changed, and those whose launches or
/// weights changed.
std::string printNames(const Diff &diff);

} // namespace warpsmith::spills
