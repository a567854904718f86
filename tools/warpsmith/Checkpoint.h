// Turns the folder of a transformers checkpoint into ONNX files, through the Python package.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warpsmith::cli {

struct ExportedPart {
  /// "encoder"
  std::string name;
  std::filesystem::path model;
  /// A `--dim` for each of its dynamic dimensions.
  std::vector<std::string> dims;
};

/// Writes into `folder`, which is empty. `dims` replace the default ranges. Unless `asFloat32`, the
/// weights keep the checkpoint's type.
std::vector<ExportedPart> exportCheckpoint(const std::filesystem::path &checkpoint,
                                           const std::filesystem::path &folder,
                                           const std::vector<std::string> &dims, bool asFloat32);

} // namespace warpsmith::cli
