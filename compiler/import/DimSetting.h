// The `--dim` option.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warpsmith {

/// The values that a model's dynamic dimension may take, both ends included.
struct DimSetting {
  std::string name;
  int64_t lo, hi;

  /// Reads `NAME=N` or `NAME=LO..HI`, and refuses anything else.
  static DimSetting parse(std::string_view text);
};

/// The upper end of a dimension that has no setting.
inline constexpr int64_t defaultDimLimit = int64_t{1} << 20;

} // namespace warpsmith
