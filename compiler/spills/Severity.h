// How bad a kernel is, for showing the worst first.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

struct Severity {
  Severity() = default;
  explicit Severity(const Measurement &kernel)
      : failed(!kernel.failure.empty()),
        spilled(kernel.code.spills.value_or(binary::Moved()).total() +
                kernel.code.sharedSpills.total()),
        isUnknown(kernel.hasUnknownFigure()), stack(kernel.code.stack.value_or(0)),
        remarks(kernel.remarks.size()), registers(kernel.code.registers.value_or(0)) {}

  bool isClean() const { return !failed && !spilled && !isUnknown && !stack && !remarks; }
  auto operator<=>(const Severity &) const = default;

  /// In the order in which they count.
  bool failed = false;
  int64_t spilled = 0;
  bool isUnknown = false;
  int64_t stack = 0;
  size_t remarks = 0;
  int64_t registers = 0;
};

} // namespace warpsmith::spills
