// Recognises the files that are given in place of a model by mistake.

#pragma once

#include <filesystem>
#include <string_view>

namespace warpsmith {

/// Refuses a file that did not parse as a model, saying what it is where that can be told.
[[noreturn]] void refuseNonModel(const std::filesystem::path &path, std::string_view contents);

} // namespace warpsmith
