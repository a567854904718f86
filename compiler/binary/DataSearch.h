// Finds device code that a program carries as plain data, to hand to the driver itself.

#pragma once

#include <string_view>
#include <vector>

namespace warpsmith::binary {

struct DataFinds {
  /// Each may hold several modules.
  std::vector<std::string_view> ptx;
  std::vector<std::string_view> fatbins, cubins;
};

/// What only starts like code is passed over. Releases the pages of `data` as it goes.
DataFinds searchData(std::string_view data);

} // namespace warpsmith::binary
