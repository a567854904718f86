// Recognises the files that are given in place of a model or its weights by mistake.

#pragma once

#include <filesystem>
#include <string_view>

namespace warpsmith {

/// Refuses a Git LFS pointer, and says how to fetch what it stands for.
void refuseLfsPointer(const std::filesystem::path &path, std::string_view contents);

/// Refuses a file that did not parse as a model, saying what it is where that can be told.
[[noreturn]] void refuseNonModel(const std::filesystem::path &path, std::string_view contents);

} // namespace warpsmith
