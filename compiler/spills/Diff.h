// Which kernels differ between two builds.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

struct KernelChange {
  enum class Kind { Added, Removed, Changed };
  struct Figure {
    std::string_view name;
    std::string before, after;
  };

  Kind kind;
  std::string target, name;
  /// For a changed kernel: whether its normalised PTX differs, and the figures that moved.
  bool codeChanged = false;
  std::vector<Figure> moved;
};

struct Diff {
  /// Pairs the surveys by target, and their kernels by name.
  Diff(std::span<const Survey> before, std::span<const Survey> after);

  std::vector<KernelChange> changes;
  int unchanged = 0;
};

std::string printText(const Diff &diff);
std::string printJson(const Diff &diff);
/// The kernels to test again, which are the added and the changed: one name a line, each once.
std::string printNames(const Diff &diff);

} // namespace warpsmith::spills
