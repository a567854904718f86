// The folders that `--inputs` and `--outputs` name: one NAME.npy for each tensor.

#pragma once

#include "runtime/Manifest.h"
#include "support/HostTensor.h"

#include <filesystem>

namespace warpsmith::cli {

/// Where each tensor is in `folder`.
std::vector<std::filesystem::path> tensorFiles(const std::filesystem::path &folder,
                                               std::span<const runtime::Tensor> tensors);

/// Reads the model's inputs, in its order and its types. Refuses missing files and files for
/// folded inputs, and warns of other files that are no input.
std::vector<HostTensor> readInputs(const std::filesystem::path &folder,
                                   const runtime::Manifest &manifest);

/// Creates the folder if need be.
void writeTensors(const std::filesystem::path &folder, std::span<const runtime::Tensor> declared,
                  std::vector<HostTensor> tensors);

} // namespace warpsmith::cli
