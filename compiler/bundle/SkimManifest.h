// Reads the kernels' names from a manifest without building its tree, which for a deep model would
// take most of a gigabyte.

#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

namespace warpsmith::bundle {

using KernelsByTarget = std::map<std::string, std::set<std::string>>;

/// Stops once it has the kernels of all the `wanted` targets, since the launch plan that follows
/// them is most of the text. Returns nothing if the JSON is damaged before that point.
std::optional<KernelsByTarget> skimKernelNames(std::string_view json, std::set<std::string> wanted);

} // namespace warpsmith::bundle
