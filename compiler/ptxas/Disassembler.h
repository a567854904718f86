// Finds nvdisasm.

#pragma once

#include <filesystem>

namespace warpsmith::ptxas {

/// Looks beside the ptxas that `findToolkit(named)` takes, then wherever that searches. Refuses if
/// there is none.
std::filesystem::path findDisassembler(const std::filesystem::path &named);

} // namespace warpsmith::ptxas
